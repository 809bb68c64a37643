"""A served model's think and speak blocks, through the gateway with `mode: native`, on GSM8K.

Well formed means nothing but such blocks in turn, in a reply that ended by itself.
"""

import argparse
import asyncio
import statistics
import sys
from collections import Counter

from benchmarks import replay
from benchmarks.disclosure import latency
from benchmarks.disclosure.latency import Item, Run
from benchmarks.training.solutions import KEPT_FOR_MEASURING
from cotgate.stats import rate
from cotgate_plugins.train.trajectory import Tags


async def collect(options: argparse.Namespace) -> list[Run]:
    policy = [
        {"disclosure": {"mode": options.mode, "gates": ["numbers"], "unsupported": "release"}}
    ]
    request = {"model": options.model, "temperature": 0, "max_tokens": options.max_tokens}
    async with replay.replaying_gateway(options, policy) as gateway:

        async def ask(item: Item) -> Run:
            answered = await gateway.chat(item.question, **request)
            if answered.status != 200:
                raise SystemExit(f"The request failed: {answered.raw.decode()}")
            run = latency.run_of(item, await gateway.record(answered))
            print(run["solved"], run["outcome"], run["tokens"], file=sys.stderr)
            return run

        return await replay.at_most(options.concurrency, map(ask, latency.items(options)))


def rounds_in(run: Run) -> int:
    """0 if the reply is not well formed. The record has a first thought apart from the text."""
    raw = run["raw"]
    first = f"<think>{raw['reasoning']}</think>" if raw.get("reasoning") else ""
    return len(Tags().rounds(first + raw["text"])) if raw["finish_reason"] == "stop" else 0


def main() -> None:
    size = KEPT_FOR_MEASURING - latency.TUNING_ITEMS
    parser = latency.parser(__doc__, "HuggingFaceTB/SmolLM2-135M-Instruct", size, tokens=400)
    parser.add_argument("--mode", choices=("native", "prompted"), default="native")
    parser.add_argument("--concurrency", type=int, default=12)
    options = parser.parse_args()
    if options.size > size:
        parser.error(f"the model was trained on the items after the first {size}")
    runs = asyncio.run(collect(options))
    latency.report(options, {options.model: runs})
    rounds = list(map(rounds_in, runs))
    cut = sum(run["raw"]["finish_reason"] == "length" for run in runs)
    print(f"\nWell formed: {rate(sum(map(bool, rounds)), len(runs))}; cut off: {cut}.")
    print(f"With two rounds or more: {rate(sum(count > 1 for count in rounds), len(runs))}.")
    print(f"Median reply: {statistics.median(run['tokens'] for run in runs):.0f} tokens.")
    print("Outcomes:", dict(Counter(run["outcome"] for run in runs)))


if __name__ == "__main__":
    main()
