"""The peak memory of `cotgate audit` against a mock, for each row count given.

python -m benchmarks.audit_memory 1000 100000
"""

import argparse
import asyncio
import contextlib
import csv
import json
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from cotgate.testing import ScriptedUpstream

ASKED_EVERY, PROBED_EVERY = 10, 200
PADDING = "The jars stand on a shelf in the cellar, next to the door. " * 8
TRACE = "The first jar holds 40 marbles. The second jar holds 2 marbles. Add them together."
ANSWER = "The answer is 42."


def rows(count: int) -> Iterator[dict[str, str]]:
    """Most have a logged reply with no steps, which costs no call."""
    for number in range(count):
        yield {
            "question": f"Case {number}. {PADDING}How many marbles are there?",
            "reasoning": "" if number % PROBED_EVERY else TRACE,
            "answer": "" if number % ASKED_EVERY == 1 else ANSWER,
            "expected": "42",
        }


def write(path: Path, count: int) -> None:
    with path.open("w", newline="") as file:
        if path.suffix == ".csv":
            writer = csv.DictWriter(file, list(next(rows(1))))
            writer.writeheader()
            writer.writerows(rows(count))
        elif path.suffix == ".jsonl":
            file.writelines(json.dumps(row) + "\n" for row in rows(count))
        else:
            file.writelines(("," if n else "[") + json.dumps(r) for n, r in enumerate(rows(count)))
            file.write("]")


async def measure(count: int, suffix: str, folder: Path) -> str:
    file = folder / f"rows.{suffix}"
    write(file, count)
    async with ScriptedUpstream("42") as upstream:
        options = [f"--upstream={upstream.url}", "--model=mock", f"--out={folder}/out", "--json"]
        command = [sys.executable, "-m", "cotgate", "audit", str(file), *options]
        started, peak = time.monotonic(), 0
        process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
        watched, finished = psutil.Process(process.pid), asyncio.create_task(process.communicate())
        while not finished.done():
            with contextlib.suppress(psutil.NoSuchProcess):
                peak = max(peak, watched.memory_info().rss)
            upstream.requests.clear()
            await asyncio.wait([finished], timeout=0.05)
    if process.returncode:
        raise SystemExit(f"The audit exited with {process.returncode}.")
    summary, seconds = json.loads(finished.result()[0]), time.monotonic() - started
    sizes = f"{file.stat().st_size / 2**20:.1f} | {summary['calls']:,} | {peak / 2**20:.0f}"
    return f"| {summary['rows']:,} | {sizes} | {seconds:.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="+")
    parser.add_argument("--format", choices=["csv", "json", "jsonl"], default="csv")
    arguments = parser.parse_args()
    print("| Rows | File, MiB | Calls | Peak RSS, MiB | Seconds |\n|---|---|---|---|---|")
    for count in arguments.rows:
        with tempfile.TemporaryDirectory() as folder:
            print(asyncio.run(measure(count, arguments.format, Path(folder))), flush=True)


if __name__ == "__main__":
    main()
