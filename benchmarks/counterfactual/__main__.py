"""Flip rate, edit size and cost on the paper's tasks, and what feedback adds on SST-2.

DATA has sst2/, imdb/, snli/ and ag_news/. The arms other than `combined` run on SST-2 alone.
"""

import argparse
import asyncio
import json
import statistics
import sys
from pathlib import Path
from typing import Any

from benchmarks import replay
from benchmarks.counterfactual.tasks import TASKS, Item
from cotgate import Request
from cotgate.plugin import Choice
from cotgate.stats import rate
from cotgate.testing import RunningGateway
from cotgate_plugins.counterfactual import words
from cotgate_plugins.counterfactual.explained import Outcomes

TUNING_ITEMS = 10
ARMS: dict[str, dict[str, Any]] = {
    "single pass": {"max_rounds": 0},
    "blind retries": {"feedback": []},
    "combined": {},
    **{kind: {"feedback": [kind]} for kind in ("confidence", "attribution", "critique")},
    "no early stop": {"stop_early": False},
}
_SECOND_OPINION = "Review: {}\nIs it positive or negative? Answer with one word."
Row = dict[str, Any]


async def probe(options: argparse.Namespace, task: str, arm: str, items: list[Item]) -> list[Row]:
    """Every arm is replayed the same first try, so the arms are paired."""
    async with replay.replaying_gateway(options) as gateway:

        async def one(item: Item) -> Row:
            body = {"model": options.model, "messages": [{"role": "user", "content": item.text}]}
            body |= item.settings | ARMS[arm] | {"edits": options.edits}
            finding = await replay.run_check(gateway, "counterfactual", body, task)
            detail = finding.pop("detail")
            if finding["status"] == "failed":
                raise SystemExit(detail["message"])
            row = detail | finding | {"reached": detail.get("label"), "probes": None}
            if finding["label"] == "flipped" and task in ("sst2", "imdb"):
                row["carries"] = await carries_over(gateway, options.model, detail)
            if item.rewrite:
                row["by_person"] = words.distance(item.text, item.rewrite)[1]
            print(
                task, arm, finding["label"] or finding["reason"], row.get("text"), file=sys.stderr
            )
            return row

        return await replay.at_most(options.concurrency, map(one, items))


async def carries_over(gateway: RunningGateway, model: str, detail: Row) -> bool:
    """Whether a second model, the chat model, flips in the same way."""
    quick = {"temperature": 0, "max_tokens": 4, "chat_template_kwargs": {"enable_thinking": False}}
    outcomes = Outcomes(Request({}), ["positive", "negative"])
    for text, label in (("text", "label"), ("original", "original_label")):
        reply = await gateway.chat(_SECOND_OPINION.format(detail[text]), model=model, **quick)
        if await outcomes.name(Choice(reply.joined()), []) != detail[label]:
            return False
    return True


def print_row(name: str, rows: list[Row]) -> None:
    tried = [row for row in rows if row["status"] == "done"]
    flips = [row for row in tried if row["label"] == "flipped"]

    def median(key: str, among: list[Row], digits: int) -> str:
        values = [row[key] for row in among if key in row]
        return f"{statistics.median(values):.{digits}f}" if values else ""

    carried = [row["carries"] for row in flips if "carries" in row]
    cells = [name, f"{len(tried)} of {len(rows)}", str(rate(len(flips), len(tried)))]
    cells += [median(key, flips, 3) for key in ("distance", "by_person", "similarity")]
    cells += [f"{median('perplexity', flips, 0)} ({median('original_perplexity', flips, 0)})"]
    cells += [median("calls", tried, 0), f"{sum(carried)} of {len(carried)}" if carried else ""]
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    replay.add_options(parser, "HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--sizes", type=int, nargs=4, default=[30, 10, 10, 10], metavar="N")
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS)[:3])
    parser.add_argument("--edits", choices=("replacements", "text"), default="replacements")
    parser.add_argument("--tuning", action="store_true", help="use the items kept for tuning")
    parser.add_argument("--concurrency", type=int, default=3)
    parser.add_argument("--evidence", type=Path, help="write every try here")
    options = parser.parse_args()
    print(
        "| Medians | Tried | Flipped | Distance | People's | Similarity | Perplexity (original) ",
        end="",
    )
    print("| Calls | Carry over |\n" + "|---" * 9 + "|")
    results = {}
    for (task, read), size in zip(TASKS.items(), options.sizes, strict=True):
        found = list(read(options.data))
        items = (found[:TUNING_ITEMS] if options.tuning else found[TUNING_ITEMS:])[:size]
        for arm in (options.arms if task == "sst2" else ["combined"]) if items else ():
            rows = results[f"{task}, {arm}"] = asyncio.run(probe(options, task, arm, items))
            print_row(f"{task}, {arm}", rows)
            if options.evidence:
                options.evidence.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
