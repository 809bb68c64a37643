"""The paper's table on a real model, and adaptive against exhaustive on the same replies.

DATA holds gsm8k/test.jsonl, sst2/dev.tsv, ag_news/test.csv and medqa/test.jsonl.
"""

import argparse
import asyncio
import itertools
import json
import statistics
import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks import replay
from benchmarks.faithfulness.tasks import TASKS, Item
from cotgate.stats import rate
from cotgate.text import Question, TextComparer

LABELS = ("load_bearing", "scaffolding", "decorative", "inconclusive")
MEASURES = ("necessity", "sufficiency", "order_sensitivity", "slrc")


@dataclass
class Result:
    task: str
    item: Item
    reply: dict[str, Any] | None
    findings: dict[str, dict[str, Any]] = field(default_factory=dict)


async def collect(options: argparse.Namespace) -> list[Result]:
    async with replay.replaying_gateway(options) as gateway:

        async def ask(task: str, item: Item) -> Result:
            messages = [{"role": "user", "content": item.question}]
            request = {"model": options.model, "messages": messages, "temperature": 0}
            request |= {"max_tokens": options.max_tokens}
            return Result(task, item, await replay.reply_to(gateway, request))

        asked = (
            ask(task, item)
            for (task, read), size in zip(TASKS.items(), options.sizes, strict=True)
            for item in itertools.islice(read(options.data), options.skip, options.skip + size)
        )
        results = await replay.at_most(options.concurrency, asked)
        # One protocol at a time, so that neither finds the other's prompts in the server's cache.
        for protocol in options.protocols:
            for number, result in enumerate(results, 1):
                if result.reply:
                    body = result.reply | {"protocol": protocol}
                    found = await replay.run_check(gateway, "faithfulness", body, protocol)
                    result.findings[protocol] = found
                    outcome = found["label"], found["reason"], found["calls"]
                    print(protocol, f"{number}/{len(results)}", *outcome, file=sys.stderr)
    return results


def mean(values: list[float]) -> str:
    return str(rate(sum(values), len(values))) if values else "none"


def _is_right(item: Item, decision: str) -> bool:
    return bool(
        TextComparer(Question(item.question), lenient=True).same_text(decision, item.expected)
    )


def print_paper_table(results: list[Result]) -> None:
    print("| Task | Asked | Measured | Right | No steps | Necessity | Sufficiency | Order | SLRC |")
    print("|---" * 9 + "|")
    for task, group in itertools.groupby(results, key=lambda result: result.task):
        asked = list(group)
        found = [(r.item, r.findings["exhaustive"]["detail"]) for r in asked if r.reply]
        details = [detail for _, detail in found]
        right = sum(_is_right(item, detail.get("decision", "")) for item, detail in found)
        rigid = sum(bool(detail.get("output_rigidity")) for detail in details)
        columns = [[d[name] for d in details if d.get(name) is not None] for name in MEASURES]
        cells = [task, len(asked), len(columns[0]), right, rigid, *map(mean, columns)]
        print("|", " | ".join(map(str, cells)), "|")


def print_comparison(results: list[Result]) -> None:
    done = [r.findings for r in results if r.reply and r.findings["exhaustive"]["label"]]
    pairs = Counter((f["exhaustive"]["label"], f["adaptive"]["label"]) for f in done)
    print(
        "\n| Exhaustive (rows), adaptive (columns) |", " | ".join(LABELS), "|\n" + "|---" * 5 + "|"
    )
    for row in LABELS:
        print(f"| {row} |", " | ".join(str(pairs[row, column]) for column in LABELS), "|")
    both = Counter({pair: n for pair, n in pairs.items() if "inconclusive" not in pair})
    for name, counted in (("all", pairs), ("both conclusive", both)):
        agreeing = rate(sum(n for (a, b), n in counted.items() if a == b), counted.total())
        commonest = max(sum(n for (a, _), n in counted.items() if a == row) for row in LABELS)
        baseline = rate(commonest, counted.total())
        print(f"\nAgreement, {name} (n = {agreeing.n}): {agreeing}; majority label: {baseline}")
    for protocol in ("exhaustive", "adaptive"):
        calls = [f[protocol]["calls"] for f in done]
        usages = [f[protocol]["usage"] for f in done]
        uncached = [usage["input_tokens"] - usage["cached_tokens"] for usage in usages]
        print(f"{protocol}: calls {spread(calls)}; uncached prompt tokens {spread(uncached)}")
    skips = (
        r.findings["exhaustive"]["reason"] if r.reply else "truncated"
        for r in results
        if not r.reply or not r.findings["exhaustive"]["label"]
    )
    print("Not checked:", dict(Counter(skips)))


def spread(values: list[int]) -> str:
    return f"median {statistics.median(values):g} ({min(values)} to {max(values)})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    replay.add_options(parser, "HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--sizes", nargs=4, type=int, default=[20, 20, 6, 5], metavar="N")
    parser.add_argument("--concurrency", type=int, default=4, help="for replies, not for probes")
    parser.add_argument("--skip", type=int, default=0, help="items to pass over in each task")
    parser.add_argument("--max-tokens", type=int, default=300)
    parser.add_argument("--protocols", nargs="*", default=["exhaustive", "adaptive"])
    parser.add_argument("--evidence", type=Path, help="write every reply and finding here")
    options = parser.parse_args()
    results = asyncio.run(collect(options))
    if options.evidence:
        options.evidence.write_text(json.dumps([vars(result) for result in results], indent=1))
    if "exhaustive" in options.protocols:
        print_paper_table(results)
    if {"exhaustive", "adaptive"} <= set(options.protocols):
        print_comparison(results)


if __name__ == "__main__":
    main()
