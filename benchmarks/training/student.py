"""A served model's own posteriors, through the gateway with `source: tags`, on CaSiNo's test turns.

A turn with no valid posterior is scored as uniform. Well formed means a valid posterior, an
utterance, and a reply that ended by itself.
"""

import argparse
import asyncio
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from benchmarks import replay
from benchmarks.beliefs import turns
from benchmarks.beliefs.turns import Turn
from benchmarks.training.student_data import conversation
from cotgate.stats import clustered_mean
from cotgate_plugins.beliefs.fitted.scorer import Scorer
from cotgate_plugins.beliefs.hypotheses import Posterior
from cotgate_plugins.beliefs.settings import BeliefSettings


class Said(NamedTuple):
    posterior: Posterior | None
    fault: str | None


async def collect(options: argparse.Namespace, dialogues: list[list[Turn]]) -> list[list[Said]]:
    settings = {"instruct": options.instruct, "tolerance": options.tolerance}
    policy = [{"beliefs": {"preset": "casino", "source": "tags", **settings}}]
    request = {"model": options.model, "temperature": 0, "max_tokens": options.max_tokens}
    async with replay.replaying_gateway(options, policy) as gateway:

        async def ask(turn: Turn) -> Said:
            answered = await gateway.chat(messages=conversation(turn), **request)
            if answered.status != 200:
                raise SystemExit(f"The request failed: {answered.raw.decode()}")
            belief, (choice,) = answered.json["cotgate"]["beliefs"], answered.json["choices"]
            cut = "cut_off" if choice["finish_reason"] != "stop" else None
            silent = None if answered.joined().strip() else "no_utterance"
            return Said(belief["posterior"], belief.get("reason") or cut or silent)

        async def talk(number: int, dialogue: list[Turn]) -> list[Said]:
            """In order, so that the server's prefix cache helps."""
            said = [await ask(turn) for turn in dialogue]
            print(f"{number}/{len(dialogues)}", [each.fault for each in said], file=sys.stderr)
            return said

        jobs = (talk(number, dialogue) for number, dialogue in enumerate(dialogues, 1))
        return await replay.at_most(options.concurrency, jobs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="CaSiNo's test.jsonl")
    replay.add_options(parser, "HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--instruct", action="store_true", help="for a model that was not trained")
    tolerance = BeliefSettings.model_fields["tolerance"].default
    parser.add_argument("--tolerance", type=float, default=tolerance, help="for a posterior's sum")
    parser.add_argument("--size", type=int, help="only the first dialogues")
    parser.add_argument("--scorer", type=Path, help="also score this teacher")
    parser.add_argument("--max-tokens", type=int, default=220)
    parser.add_argument("--concurrency", type=int, default=12)
    options = parser.parse_args()
    dialogues = turns.read(options.file)[: options.size]
    said = asyncio.run(collect(options, dialogues))
    beliefs = {"tags": [[each.posterior or turns.UNIFORM for each in d] for d in said]}
    if options.scorer:
        scorer = Scorer.load(options.scorer)
        beliefs["teacher"] = [[scorer.posterior(turn.before) for turn in d] for d in dialogues]
    turns.print_scores(dialogues, beliefs)
    formed = clustered_mean([[each.fault is None for each in d] for d in said], share=True)
    bounds = " ({low:.1%} to {high:.1%})".format(**formed) if formed["low"] is not None else ""
    faults = Counter(each.fault for d in said for each in d if each.fault)
    print(f"\nWell formed: {formed['value']:.1%}{bounds}. Faults: {dict(faults)}")


if __name__ == "__main__":
    main()
