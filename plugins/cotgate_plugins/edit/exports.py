"""Revisions as training data, in the conversational formats that TRL reads."""

from collections.abc import Iterable, Iterator

from cotgate import Finding
from cotgate.llm import judge_messages
from cotgate.plugin import Choice, Record
from cotgate.text import Json, split_steps
from cotgate_plugins.edit import prompts
from cotgate_plugins.edit.settings import NAME


def preferences(records: Iterable[Record]) -> Iterator[Json]:
    for record, revision in _successes(records):
        reply, rejected = record.exchange.reply.first, revision.detail["rejected"]
        # A reply that still has a mask in it would teach the model to write masks.
        if prompts.MASK not in reply.reasoning + reply.text:
            yield {
                "prompt": revision.detail["conversation"],
                "chosen": [_message(reply)],
                "rejected": [_message(Choice(rejected["content"], rejected["reasoning"]))],
                **_provenance(record, revision),
            }


def reprompter(records: Iterable[Record]) -> Iterator[Json]:
    """The prompt has the example that a reprompter is shown, so it is trained as it is asked."""
    for record, revision in _successes(records):
        distilled = revision.detail["distilled"]
        if distilled and distilled["outcome"] == "used":
            yield {
                "prompt": judge_messages(distilled["prompt"], prompts.DISTIL_EXAMPLES),
                "completion": [{"role": "assistant", "content": distilled["text"]}],
                **_provenance(record, revision),
            }


def _successes(records: Iterable[Record]) -> Iterator[tuple[Record, Finding]]:
    """Finished replies that did not go back to the old value or ending, and that no one had to
    correct again.
    """
    corrected_again = set()
    for record in records:
        exchange, revision = record.exchange, record.findings[NAME]
        if exchange.origin != "live":
            continue
        corrected_again.add(revision.detail.get("parent"))
        reply = exchange.reply
        whole = reply.first.finish_reason in ("stop", "tool_calls") and not reply.clipped
        good = whole and not exchange.error and revision.label in ("kept", "unclear")
        if good and revision.label == "unclear":
            ending = split_steps(revision.detail["rejected"]["content"])[-1:]
            good = not ending or split_steps(reply.first.text)[-1:] != ending
        if good and exchange.id not in corrected_again:
            yield record, revision


def _message(choice: Choice) -> Json:
    thought = (
        f"<think>\n{choice.reasoning.strip()}\n</think>\n\n" if choice.reasoning.strip() else ""
    )
    calls = [
        {"type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in choice.tool_calls
    ]
    message = {"role": "assistant", "content": thought + choice.text.strip()}
    return message | ({"tool_calls": calls} if calls else {})


def _provenance(record: Record, revision: Finding) -> Json:
    facts = {name: revision.detail[name] for name in ("parent", "strategy")}
    return {"exchange_id": record.exchange.id, **facts, "outcome": revision.label}
