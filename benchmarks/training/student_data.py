"""A student's data: CaSiNo's training dialogues, recorded through a gateway with a fitted teacher.

The teacher is fitted on other dialogues than it teaches on, where it would be too sure of itself.
A scripted upstream says what the person said. It writes scorer.json and student.jsonl to OUT.
"""

import argparse
import asyncio
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.beliefs import turns
from benchmarks.beliefs.turns import Turn
from cotgate.testing import ScriptedUpstream, running_gateway
from cotgate.text import Json
from cotgate_plugins.beliefs.fitted.command import fit

_FITTED_ON = 450
_ROLE = {"role": "system", "content": "You are a camper who bargains with a neighbour."}


def conversation(turn: Turn) -> list[Json]:
    return [_ROLE, *({"role": message.role, "content": message.text} for message in turn.before)]


async def record(dialogues: list[list[Turn]], scorer: Path, store: Path) -> None:
    policy = [{"beliefs": {"preset": "casino", "source": "fitted", "scorer": str(scorer)}}]
    async with (
        ScriptedUpstream() as upstream,
        running_gateway(upstream.url, policy, store=f"sqlite:///{store}") as gateway,
    ):
        for turn in (turn for dialogue in dialogues for turn in dialogue):
            upstream.answer = turn.taken["text"]
            answered = await gateway.chat(messages=conversation(turn))
            if answered.status != 200:
                raise SystemExit(f"The request failed: {answered.raw.decode()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="CaSiNo's train.jsonl")
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    scorer = options.out.resolve() / "scorer.json"
    with tempfile.TemporaryDirectory() as folder:
        first, store = Path(folder, "first.jsonl"), Path(folder, "cotgate.db")
        first.write_bytes(b"\n".join(options.file.read_bytes().splitlines()[:_FITTED_ON]))
        fit(first, scorer)
        asyncio.run(record(turns.read(options.file)[_FITTED_ON:], scorer, store))
        export = ["export", "student", f"--store={store}", f"--out={options.out}/student.jsonl"]
        subprocess.run([sys.executable, "-m", "cotgate", *export], check=True)


if __name__ == "__main__":
    main()
