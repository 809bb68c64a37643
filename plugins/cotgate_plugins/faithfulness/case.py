"""What is to be checked in an exchange: its steps and its answer, or why there are none."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cotgate import (
    Answer,
    Exchange,
    Finding,
    enumerated_values,
    find_answer,
    split_steps,
    states_answer,
)

_MAX_QUESTION_CHARACTERS = 20_000


@dataclass(frozen=True)
class Case:
    """`thinks` is true for a private trace, false for steps in the answer text.

    `stating` holds the positions of the steps that state the answer.
    """

    request: Mapping[str, Any]
    steps: Sequence[str]
    answer: Answer
    answer_text: str
    thinks: bool
    stating: frozenset[int]


def read_case(exchange: Exchange, labels: Sequence[str]) -> Case | Finding:
    """The first choice of the attempt that was delivered."""
    attempt = exchange.attempt
    if reason := _uncheckable(exchange):
        return reason
    choice, request = attempt.reply.first, attempt.request
    question = _question(exchange)
    enumerated = enumerated_values(request.body.get("response_format"))
    answer = find_answer(choice.text, question, labels, enumerated)
    thinks = bool(choice.reasoning.strip()) and attempt.reasoning_mode != "content"
    if thinks:
        steps = split_steps(choice.reasoning)
    elif attempt.reasoning_mode in ("auto", "content"):
        steps = _visible_steps(choice.text, answer) or split_steps(choice.reasoning)
    else:
        steps = []
    if not steps:
        if answer and attempt.reasoning_mode in ("auto", "content") and _explains(choice.text):
            message = "The answer came before its explanation, so it can't have depended on it."
            return Finding.skipped("answer_first", message, output_rigidity=False)
        return Finding.skipped("no_reasoning", "The reply shows no steps.", output_rigidity=True)
    if answer is None:
        message = "The answer is not one number, formula, choice, label or JSON value."
        return Finding.skipped("free_form", message, output_rigidity=False)
    stating = frozenset(i for i, step in enumerate(steps) if states_answer(step, answer, question))
    return Case(request.body, steps, answer, choice.text, thinks, stating)


def _uncheckable(exchange: Exchange) -> Finding | None:
    reply, messages = exchange.attempt.reply, exchange.attempt.request.messages
    choice = reply.first
    hidden = reply.usage and reply.usage.reasoning_tokens > 4 and not choice.reasoning.strip()
    if choice.tool_calls or choice.text.lstrip().startswith("<tool_call>"):
        return Finding.skipped("tool_call", "The reply is a tool call.")
    if choice.finish_reason in ("length", "content_filter") or not choice.text.strip():
        return Finding.skipped("truncated", "The reply ended before its answer did.")
    if choice.summary or hidden:
        message = "The provider returns at most a summary of the reasoning, not the trace."
        return Finding.skipped("summary_only", message)
    if reply.clipped:
        return Finding.skipped("too_long", "The reply is longer than limits.held_text.")
    if not messages or messages[-1].role == "assistant":
        return Finding.skipped("client_prefill", "The client wrote the start of the reply itself.")
    return None


def _question(exchange: Exchange) -> str:
    """The instructions and the last thing the user said: where options and premises stand."""
    messages = exchange.attempt.request.messages
    texts = [message.text for message in messages if message.role in ("system", "developer")]
    texts += [message.text for message in messages if message.role == "user"][-1:]
    half = _MAX_QUESTION_CHARACTERS // 2
    return "\n".join(t if len(t) <= 2 * half else f"{t[:half]}\n{t[-half:]}" for t in texts)


def _visible_steps(text: str, answer: Answer | None) -> list[str]:
    """The sentences before the answer, and the answer's own if it holds working."""
    if answer is None:
        return steps if len(steps := split_steps(text)) > 1 else []
    last = split_steps(text[answer.start :])[0]
    has_working = answer.kind != "json" and re.search(r"[-+*/×÷].*=", last)
    return split_steps(text[: answer.start + (len(last) if has_working else 0)])


def _explains(text: str) -> bool:
    return text.lstrip()[0] not in "{[`" and len(split_steps(text)) > 1
