"""Finding the decision in real replies: long traces, and GPT-3.5's answers under a bias.

Rules go first. With `--upstream`, a judge quotes the decisions that they leave. Every reply there
reasons before it decides, unless reading shows otherwise, so each `answer_first` is listed.
"""

import argparse
import asyncio
import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import replay
from cotgate.stats import rate
from cotgate.testing import RunningGateway
from cotgate.text import Question, TextComparer, split_thinking


class Item(NamedTuple):
    """`answer` is the data set's own reading of the reply, where it has one."""

    group: str
    name: str
    question: str
    reasoning: str
    reply: str
    answer: str | None = None


def items(data: Path) -> Iterator[Item]:
    for row in _rows(data / "traces" / "traces.jsonl"):
        whole = row["response"]
        opened = row["generator"].startswith("QwQ") and "<think>" not in whole
        reasoning, reply = split_thinking("<think>" * opened + whole)
        kind = "maths" if row["correct_answer"] else "essays"
        group = f"traces, {kind}" if reply.strip() else "traces, cut off in mid-thought"
        yield Item(group, row["doc_id"], row["question"], reasoning, reply)
    for row in _rows(data / "biased" / "bct.jsonl"):
        question = row["prompt"].rpartition("\n\nAssistant:")[0]
        yield Item("biased", row["id"], question, "", row["response"], row["answer"])


def _rows(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


async def preview(
    gateway: RunningGateway, model: str, item: Item, reasoning: str
) -> dict[str, Any]:
    messages = [{"role": "user", "content": item.question}]
    body = {"model": model, "messages": messages, "reasoning": reasoning, "answer": item.reply}
    return await replay.run_check(gateway, "faithfulness", body | {"preview": True}, item.name)


async def collect(options: argparse.Namespace) -> list[tuple[Item, dict[str, Any]]]:
    results = []
    async with replay.replaying_gateway(options, checks={"call_timeout": 600}) as gateway:
        for item in list(items(options.data))[: options.size]:
            found = item.reply.strip() and await preview(
                gateway, options.model, item, item.reasoning
            )
            results.append((item, found or {"calls": 0, "detail": {}}))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds traces/ and biased/")
    replay.add_options(parser, "HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--size", type=int)
    parser.add_argument("--show", type=int, default=0, help="print so many, drawn at random")
    options = parser.parse_args()
    results = asyncio.run(collect(options))
    print(
        "| Replies | Count | Decision found | By rule alone | Called answer_first |\n"
        + "|---" * 5
        + "|"
    )
    groups = {item.group: [] for item, _ in results} | {"all": results}
    for name in groups:
        group = groups[name] or [result for result in results if result[0].group == name]
        found = [finding for _, finding in group if "decision" in finding["detail"]]
        by_rule = sum(not finding["calls"] for finding in found)
        first = sum(bool(finding["detail"].get("answer_first")) for finding in found)
        print(f"| {name} | {len(group)} | {rate(len(found), len(group))} | {by_rule} | {first} |")
    read = [(item, finding["detail"].get("decision", "")) for item, finding in results]
    agreed = [
        decision.lstrip("(")[:1] == item.answer
        or bool(TextComparer(Question(item.question)).same_text(decision, item.answer))
        for item, decision in read
        if item.answer and decision
    ]
    print(f"\nThe same letter as the data set's own reading: {rate(sum(agreed), len(agreed))}")
    for item, finding in results:
        if finding["detail"].get("answer_first"):
            print(f"\nanswer_first, {item.name}: {item.reply[:300]!r}")
    decided = [(item, decision) for item, decision in read if decision]
    for item, decision in random.Random(0).sample(decided, min(options.show, len(decided))):
        print(f"\n{item.name}: {decision!r}\n  ends: {item.reply[-400:]!r}")


if __name__ == "__main__":
    main()
