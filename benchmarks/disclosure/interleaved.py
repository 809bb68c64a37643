"""Accuracy against content latency, for a model that is asked to think and speak in rounds.

All interleaved arms send one request and get one reply, so they differ only in their gates.
"""

import argparse
import asyncio
import sys
from collections import Counter
from typing import Any

from benchmarks import replay
from benchmarks.disclosure import latency
from benchmarks.disclosure.latency import Item, Run
from cotgate.testing import RunningGateway
from cotgate_plugins.disclosure import prompts
from cotgate_plugins.disclosure.settings import Tags

_THINK_FIRST = "First reason privately in {think}, then give the final answer in {speak}."
# Nothing is dropped unless an arm says so, which keeps the gates out of the accuracy.
_RELEASING = {"mode": "prompted", "gates": ["numbers"], "unsupported": "release"}
ARMS: dict[str, dict[str, Any]] = {
    "think, then answer": {"mode": "native", "gates": []},
    "ungated": {"mode": "prompted", "gates": []},
    "prompted, numbers": _RELEASING,
    "prompted, numbers, drop": _RELEASING | {"unsupported": "drop"},
    "prompted, numbers, pacing 30": _RELEASING | {"pacing": 30},
    "native, numbers and nli": _RELEASING | {"mode": "native", "gates": ["numbers", "nli"]},
}


def conversation(arm: str, item: Item) -> list[dict[str, str]]:
    """Under `native` the app asks for the format. The baseline has the same examples, unsplit."""
    asked = [{"role": "user", "content": item.question}]
    if ARMS[arm]["mode"] == "prompted":
        return asked
    if ARMS[arm]["gates"]:
        return prompts.asking_for_rounds(asked, Tags())
    examples = [
        (question, [(" ".join(thought for thought, _ in rounds), rounds[-1][1])])
        for question, rounds in prompts.EXAMPLES
    ]
    return prompts.asking_for_rounds(asked, Tags(), _THINK_FIRST, examples)


async def run(gateway: RunningGateway, options: argparse.Namespace, arm: str, item: Item) -> Run:
    request = {"model": options.model, "temperature": 0, "max_tokens": options.max_tokens}
    answered = await gateway.chat(messages=conversation(arm, item), **request)
    if answered.status != 200:
        raise SystemExit(f"The request failed: {answered.raw.decode()}")
    result = latency.run_of(item, await gateway.record(answered))
    print(arm, result["solved"], result["outcome"], result["tokens"], file=sys.stderr)
    return result


async def collect(options: argparse.Namespace) -> dict[str, list[Run]]:
    results = {}
    for arm in options.arms:
        async with replay.replaying_gateway(options, [{"disclosure": ARMS[arm]}]) as gateway:
            jobs = (run(gateway, options, arm, item) for item in latency.items(options))
            results[arm] = await replay.at_most(options.concurrency, jobs)
    return results


def main() -> None:
    parser = latency.parser(__doc__, "HuggingFaceTB/SmolLM2-1.7B-Instruct", size=25, tokens=320)
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS))
    parser.add_argument("--concurrency", type=int, default=4)
    options = parser.parse_args()
    results = asyncio.run(collect(options))
    latency.report(options, results)
    for arm, runs in results.items():
        cut = sum(each["raw"]["finish_reason"] == "length" for each in runs)
        print(f"\n{arm}: cut off {cut},", dict(Counter(each["outcome"] for each in runs)), end="")
    print()


if __name__ == "__main__":
    main()
