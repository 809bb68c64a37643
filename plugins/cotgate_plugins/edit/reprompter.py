"""Having a model distil the rewritten text, and believing it only if the edit is still there."""

import asyncio
import hashlib
from typing import Literal, NamedTuple

from cotgate import SideCallError, SideClient, ask_judge, estimate_tokens, excerpt
from cotgate_plugins.edit import prompts
from cotgate_plugins.edit.emphasis import bold
from cotgate_plugins.edit.masking import numbers_in
from cotgate_plugins.edit.rewrite import Feedback

Outcome = Literal["used", "lost_edit", "added_numbers", "not_shorter", "failed"]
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


class Reprompter:
    """Remembers its latest replies, so that the prompt in a preview is the one that is sent."""

    def __init__(self) -> None:
        self._replies: dict[bytes, str] = {}

    async def distil(
        self, client: SideClient, model: str | None, question: str, feedback: Feedback
    ) -> Distilled:
        shown = excerpt(question, _QUESTION_LIMIT)
        prompt = prompts.DISTIL.format(question=shown, feedback=feedback.text)
        limit = min(_MOST_TOKENS, estimate_tokens(feedback.text) * 3 // 2 + _SLACK_TOKENS)
        try:
            reply = await self._ask(client, model or client.model, prompt, limit)
        except SideCallError as error:
            return Distilled("failed", feedback.text, prompt, str(error))
        outcome = await asyncio.to_thread(_outcome, reply, question, feedback)
        text = _emphasised(reply, feedback) if outcome == "used" else feedback.text
        return Distilled(outcome, text, prompt, reply)

    async def _ask(self, client: SideClient, model: str, prompt: str, limit: int) -> str:
        key = hashlib.sha256(ascii((model, prompt)).encode()).digest()
        if (reply := self._replies.get(key)) is None:
            examples = prompts.DISTIL_EXAMPLES
            reply = await ask_judge(
                client, model, prompt, limit, examples=examples, purpose="reprompter"
            )
            self._replies[key] = reply
            if len(self._replies) > _MOST_REMEMBERED:
                del self._replies[next(iter(self._replies))]
        return reply


def _outcome(reply: str, question: str, feedback: Feedback) -> Outcome:
    said, given = _bare(reply), _bare(feedback.text)
    notes = [prompts.REMOVED] if prompts.REMOVED in given else []
    if not said or not all(_bare(passage) in said for passage in (*feedback.fixed, *notes)):
        return "lost_edit"
    # Code must keep its layout and its operators, too.
    if any("\n" in passage and passage not in reply for passage in feedback.fixed):
        return "lost_edit"
    if not numbers_in(reply) <= numbers_in(feedback.text) | numbers_in(question):
        return "added_numbers"
    return "used" if len(said) <= len(given) else "not_shorter"


def _emphasised(reply: str, feedback: Feedback) -> str:
    """Small models drop the bold marks."""
    if "**" in reply or "**" not in feedback.text:
        return reply
    for passage in feedback.fixed:
        if "\n" not in passage and "**" not in passage:
            reply = reply.replace(passage, bold(passage), 1)
    return reply


def _bare(text: str) -> str:
    return " ".join(text.replace("**", "").split())
