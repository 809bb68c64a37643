"""The ways to give a model one and the same correction."""

import argparse
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from benchmarks import replay
from benchmarks.edit.mistakes import Correction, Item
from cotgate.testing import RunningGateway
from cotgate.text import Question, find_decision, find_numbers

PARTS = ("emphasis", "prune", "drop_outdated", "mask", "reprompter")
EDITS: dict[str, dict[str, Any]] = {
    "paper": {"strategy": "reprompt"},
    "continue": {"strategy": "continue"},
    **{f"no_{part}": {"strategy": "reprompt", part: False} for part in PARTS},
}
ARMS = ("dialogue", *EDITS)
_COMPLAINT = (
    'This step is wrong: "{wrong}"\nIt should be: "{right}"\nGo on from there to the final answer.'
)


@dataclass
class Run:
    """One item in one arm, over all its rounds. Tokens include the reprompter's."""

    solved: bool = False
    input_tokens: int = 0
    output_tokens: int = 0
    rounds: list[dict[str, Any]] = field(default_factory=list)

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


async def run(gateway: RunningGateway, options: argparse.Namespace, arm: str, item: Item) -> Run:
    result, messages = Run(), [{"role": "user", "content": item.question}]
    correction: Correction | None = item.first
    source = {"original": "\n".join(item.first.steps)}
    while correction and not result.solved and len(result.rounds) < options.rounds:
        request = {"model": options.model, "temperature": 0, "max_tokens": options.max_tokens}
        if arm == "dialogue":
            messages = [*messages, *_turns(correction)]
        else:
            request["cotgate"] = {"edit": source | {"edited": correction.edited} | EDITS[arm]}
        record = await _send(gateway, request | {"messages": messages}, arm)
        (choice,) = record["reply"]["choices"]
        for usage in (record["usage"], *(finding["usage"] for finding in record["findings"])):
            result.input_tokens += usage["input_tokens"]
            result.output_tokens += usage["output_tokens"]
        finished = choice["finish_reason"] == "stop"
        result.solved = finished and final_answer(choice["text"], item.question) == item.answer
        result.rounds.append(_evidence(record, correction))
        source = {"exchange_id": record["id"]}
        correction = item.correct(choice.get("reasoning") or choice["text"])
    return result


def final_answer(text: str, question: str) -> Fraction | None:
    """The stated answer, or else the last number."""
    found = find_decision(text.strip().rpartition("\n")[2], Question(question))
    if found and found.kind == "number" and (stated := find_numbers(found.text)):
        return stated[0].value
    numbers = find_numbers(text)
    return numbers[-1].value if numbers else None


def _turns(correction: Correction) -> list[dict[str, str]]:
    wrong = "".join(correction.steps[correction.place : correction.place + 1])
    return [
        {"role": "assistant", "content": "\n".join(correction.steps)},
        {"role": "user", "content": _COMPLAINT.format(wrong=wrong, right=correction.right)},
    ]


async def _send(gateway: RunningGateway, request: dict[str, Any], arm: str) -> dict[str, Any]:
    headers = {replay.RUN_HEADER: arm}
    answered = await gateway.send("POST", "/v1/chat/completions", request, **headers)
    if answered.status != 200:
        raise SystemExit(f"The request failed: {answered.raw.decode()}")
    return await gateway.record(answered)


def _evidence(record: dict[str, Any], correction: Correction) -> dict[str, Any]:
    revision = next(iter(record["findings"]), {"label": None, "detail": {}})
    sent = record["attempts"][0]["request"] or record["request"]
    return {
        "correction": correction.right,
        "sent": sent["messages"][-1],
        "reply": record["reply"]["choices"][0],
        "outcome": revision["label"],
        **{name: revision["detail"].get(name) for name in ("strategy", "reprompter", "distilled")},
    }
