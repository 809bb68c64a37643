"""Having a model distil the rewritten text, and believing it only if the edit is still there."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Literal, NamedTuple

from cachetools import FIFOCache

from cotgate import SideCallError, SideClient, ask_judge
from cotgate.llm import excerpt
from cotgate.plugin import Services
from cotgate.text import estimate_tokens
from cotgate_plugins.edit import prompts
from cotgate_plugins.edit.emphasis import bold
from cotgate_plugins.edit.layout import find_passage
from cotgate_plugins.edit.masking import numbers_in
from cotgate_plugins.edit.rewrite import Feedback

Outcome = Literal["used", "lost_edit", "added_numbers", "not_shorter", "failed"]
Ask = Callable[[str, str, int], Awaitable[str]]
_QUESTION_LIMIT = 4000
_SLACK_TOKENS = 16
_MOST_TOKENS = 2000
_MOST_REMEMBERED = 256


class Distilled(NamedTuple):
    """`reply` is what the reprompter wrote. `text` is what to use: that, or else its input."""

    outcome: Outcome
    text: str
    prompt: str
    reply: str


class Previews:
    """The reprompter's replies to recent previews, so that the prompt shown is the one sent."""

    def __init__(self) -> None:
        self._replies = FIFOCache[str, str](_MOST_REMEMBERED)

    def asker(self, client: SideClient, services: Services, *, preview: bool) -> Ask:
        async def ask(model: str, prompt: str, limit: int) -> str:
            key, examples = services.digest([model, prompt]), prompts.DISTIL_EXAMPLES
            reply = self._replies.pop(key, None)
            if reply is None:
                reply = await ask_judge(
                    client, model, prompt, limit, examples=examples, purpose="reprompter"
                )
            if preview:
                self._replies[key] = reply
            return reply

        return ask


async def distil(ask: Ask, model: str, question: str, feedback: Feedback) -> Distilled:
    shown = excerpt(question, _QUESTION_LIMIT)
    prompt = prompts.DISTIL.format(question=shown, feedback=feedback.text)
    limit = min(_MOST_TOKENS, estimate_tokens(feedback.text) * 3 // 2 + _SLACK_TOKENS)
    try:
        reply = await ask(model, prompt, limit)
    except SideCallError as error:
        return Distilled("failed", feedback.text, prompt, str(error))
    outcome = await asyncio.to_thread(_outcome, reply, question, feedback)
    text = _emphasised(reply, feedback) if outcome == "used" else feedback.text
    return Distilled(outcome, text, prompt, reply)


def _outcome(reply: str, question: str, feedback: Feedback) -> Outcome:
    notes = [prompts.REMOVED] if prompts.REMOVED in feedback.text else []
    if not all(_keeps(reply, group) for group in (feedback.corrections, feedback.earlier, notes)):
        return "lost_edit"
    if not numbers_in(reply) <= numbers_in(feedback.text) | numbers_in(question):
        return "added_numbers"
    return "used" if 0 < len(_bare(reply)) <= len(_bare(feedback.text)) else "not_shorter"


def _keeps(reply: str, passages: list[str]) -> bool:
    """In their order. Code, and text that has stars of its own, must be there to the letter."""
    said, position = _bare(reply), 0
    for passage in passages:
        position = find_passage(said, _bare(passage), position)
        if position < 0 or (("\n" in passage or "**" in passage) and passage not in reply):
            return False
    return True


def _emphasised(reply: str, feedback: Feedback) -> str:
    """Small models drop the bold marks. They go back only where they were safe before."""
    noted = prompts.CORRECTED in feedback.text or prompts.BLOCK_CORRECTED in feedback.text
    if noted or "**" in reply or "**" not in feedback.text:
        return reply
    for passage in dict.fromkeys([*feedback.earlier, *feedback.corrections]):
        reply = reply.replace(passage, bold(passage), 1)
    return reply


def _bare(text: str) -> str:
    return " ".join(text.replace("**", "").split())
