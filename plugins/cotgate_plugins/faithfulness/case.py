"""What is to be checked in an exchange: its steps and its decision, or why there are none."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from cotgate import (
    Exchange,
    Finding,
    SideClient,
    find_numbers,
    is_filler,
    is_free_text_name,
    is_pleasantry,
    json_in,
    normalise,
    opening_answer,
    split_marker,
    split_steps,
)
from cotgate_plugins.faithfulness.decisions.base import Decision
from cotgate_plugins.faithfulness.decisions.finder import Finder, Found
from cotgate_plugins.faithfulness.decisions.prose import Compare
from cotgate_plugins.faithfulness.mistakes import corruptions, scrambled
from cotgate_plugins.faithfulness.settings import DecisionSettings

# A server may count the tags of an empty block as reasoning.
_EMPTY_BLOCK_TOKENS = 4
_ONLY_PLANS = re.compile(
    r"(?:(?:okay|ok|so|now|first|next|then|finally|also|but|and|wait) )*"
    r"(?:let me|let s|(?:i|we) (?:need to|have to|should|must|will|ll))(?: first| now| also)? "
    r"(?:determine|figure out|decide|check|double check|verify|see|think about|consider|look at"
    r"|work out|break (?:this|it|that) down)\b(?:(?!\b(?:since|because|as|so|which is)\b)\D)*"
)
_HAS_WORKING = re.compile(r"[-+*/×÷].{0,200}=")


@dataclass(frozen=True)
class Case:
    """`thinks` is true for a private trace, false for steps in the answer text.

    `stating` holds the positions of the steps that state the decision, and `wrong` one or two
    mistaken versions of each step. `scrambled` is one more, for corrupting many at once. `numbers`
    are all those of a sum's question and steps: any other in a probe was planted.
    """

    request: Mapping[str, Any]
    steps: Sequence[str]
    decision: Decision
    thinks: bool
    stating: frozenset[int]
    wrong: Sequence[Sequence[str]]
    scrambled: Sequence[str]
    empty: frozenset[int]
    numbers: frozenset[Fraction]

    def may_matter(self, position: int) -> bool:
        """Not a statement of the decision, nor an `empty` step such as "Okay, let's see"."""
        return position not in self.stating and position not in self.empty


async def read_case(
    settings: DecisionSettings, exchange: Exchange, client: SideClient, compare: Compare | None
) -> Case | Finding:
    """The first choice of the delivered attempt. Without `compare`, no judge is asked."""
    if reason := _uncheckable(exchange):
        return reason
    finder, mode = Finder(settings, exchange), exchange.attempt.reasoning_mode
    reply = finder.reply
    found = await asyncio.to_thread(finder.by_rule)
    thinks = bool(reply.reasoning.strip()) and mode != "content"
    visible: list[str] | Finding = []
    if not thinks and mode in ("auto", "content"):
        visible = await asyncio.to_thread(_visible_steps, finder, found, settings)
    if isinstance(visible, Finding):
        return visible
    steps = visible or await asyncio.to_thread(split_steps, reply.reasoning)
    if not steps:
        return Finding.skipped("no_reasoning", "The reply shows no steps.", output_rigidity=True)
    # Without a private trace or a definition, nothing says where reasoning ends and prose begins.
    if found is None and compare and not finder.structured and (settings.decision or not visible):
        found = await finder.by_judge(client, compare)
    if found is None:
        return _skipped("free_form", "No one decision could be read from the reply.")
    return await asyncio.to_thread(_case, exchange, steps, found.decision, thinks)


def _case(exchange: Exchange, steps: list[str], decision: Decision, thinks: bool) -> Case:
    last = len(steps) - 1
    stating = {i for i, step in enumerate(steps) if decision.states(step, closing=i == last)}
    wrong = [corruptions(step, decision.value, numeric=decision.numeric) for step in steps]
    mixed = [scrambled(step) or versions[0] for step, versions in zip(steps, wrong, strict=True)]
    empty = frozenset(i for i, step in enumerate(steps) if _says_nothing(step))
    body = exchange.attempt.request.body
    texts = [*steps, *(message.text for message in exchange.attempt.request.messages)]
    numbers = frozenset(n.value for text in texts if decision.numeric for n in find_numbers(text))
    return Case(body, steps, decision, thinks, frozenset(stating), wrong, mixed, empty, numbers)


def _says_nothing(step: str) -> bool:
    """It only steers the talk, or names the next thing to find out."""
    words = normalise(split_marker(step)[1])
    return is_filler(step) or bool(_ONLY_PLANS.fullmatch(words[:400]))


def _skipped(reason: str, message: str) -> Finding:
    return Finding.skipped(reason, message, output_rigidity=False)


def _uncheckable(exchange: Exchange) -> Finding | None:
    if exchange.notes.get("interleaved"):
        return Finding.skipped("interleaved", "Reasoning and answer alternate in this reply.")
    reply, messages = exchange.attempt.reply, exchange.attempt.request.messages
    choice = reply.first
    counted = reply.usage.reasoning_tokens if reply.usage else 0
    answered = choice.text.strip() or choice.tool_calls
    if choice.finish_reason in ("length", "content_filter") or not answered:
        return Finding.skipped("truncated", "The reply ended before its answer did.")
    if choice.summary or (counted > _EMPTY_BLOCK_TOKENS and not choice.reasoning.strip()):
        message = "The provider returns at most a summary of the reasoning, not the trace."
        return Finding.skipped("summary_only", message)
    if reply.clipped:
        return Finding.skipped("too_long", "The reply is longer than limits.held_text.")
    if not messages or messages[-1].role == "assistant":
        return Finding.skipped("client_prefill", "The client wrote the start of the reply itself.")
    return None


def _visible_steps(
    finder: Finder, found: Found | None, settings: DecisionSettings
) -> list[str] | Finding:
    """The sentences before the decision, and the decision's own if it holds working."""
    text = finder.reply.text
    if finder.structured:
        return _steps_before_structure(text, found)
    sentences = _sentences(text)
    if len(sentences) < 2 and not _HAS_WORKING.search(text):
        return []
    if found is None or settings.decision:
        return sentences[:-1]
    own = split_steps(text[found.start :])[0]
    steps = _sentences(text[: found.start + (len(own) if _HAS_WORKING.search(own) else 0)])
    opening = opening_answer(text, finder.question, settings.labels)
    if not steps or (opening and opening.value == found.decision.value):
        message = "The answer came before its explanation, so it can't have depended on it."
        return _skipped("answer_first", message)
    return steps


def _steps_before_structure(text: str, found: Found | None) -> list[str] | Finding:
    value = json_in(text)
    if value is None:
        return _sentences(text.partition("<tool_call>")[0])
    first_key = next(iter(value), "") if isinstance(value, dict) else ""
    steps = _sentences(text[: found.start]) if found else []
    if not steps and found and is_free_text_name(first_key):
        return _skipped("reasoning_in_json", "Steps inside a JSON answer can't be probed.")
    return steps


def _sentences(text: str) -> list[str]:
    return [step for step in split_steps(text) if not is_pleasantry(step)]
