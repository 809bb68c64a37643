"""From an edit to the request that the model gets."""

import asyncio
from dataclasses import dataclass

from cotgate import Request, SideCallError, SideClient, StopCheck
from cotgate.llm import left_thinking, prefilled, thinks_privately, working_prefill, working_resume
from cotgate.plugin import with_addition
from cotgate.text import Json
from cotgate_plugins.edit import prompts
from cotgate_plugins.edit.emphasis import bold
from cotgate_plugins.edit.layout import Layout, find_passage
from cotgate_plugins.edit.prefix import ReplyPrefix
from cotgate_plugins.edit.reprompter import Ask, Distilled, distil
from cotgate_plugins.edit.rewrite import rewrite
from cotgate_plugins.edit.settings import EditSettings, Strategy
from cotgate_plugins.edit.sources import Edit

# They speak of a trailing assistant message, which is no longer the client's.
_PREFILL_FIELDS = ("continue_final_message", "add_generation_prompt")


@dataclass(frozen=True)
class Plan:
    """`prefix` is set if the model goes on from a prefill. `fallback` says why it can't."""

    request: Request
    prefix: ReplyPrefix | None = None
    fallback: str | None = None
    distilled: Distilled | None = None

    @property
    def strategy(self) -> Strategy:
        return "continue" if self.prefix else "reprompt"


@dataclass(frozen=True)
class Planner:
    request: Request
    edit: Edit
    layout: Layout
    settings: EditSettings
    client: SideClient
    ask: Ask

    async def plan(self) -> Plan:
        if self.settings.strategy == "reprompt":
            return await self._reprompted(None)
        try:
            found = await self._continued()
        except (SideCallError, StopCheck):
            # If the server is down or a rule bars the text, the request will bring its own error.
            found = "prefill_unsupported"
        return found if isinstance(found, Plan) else await self._reprompted(found)

    async def _continued(self) -> Plan | str:
        layout, client, asked = self.layout, self.client, self.request.body
        if asked.get("response_format") not in (None, {"type": "text"}):
            return "response_format"  # Its grammar would start again from the first character.
        if layout.ends_in_gap:
            return "deletion"  # From the same start, the model would write the same step again.
        start, private = self._start(), self.edit.texts.private
        if private is None:
            private = len(layout.text) if await thinks_privately(client, asked) else 0
        reasoning, content = start[:private], start[private:].lstrip()
        body, opened = self._body(self._earlier_note(start)), client.reasoning_mode == "open_tags"
        if not content:
            if resume := await working_resume(client, body):
                prefix = ReplyPrefix(reasoning, "", not resume.in_field, opened)
                return Plan(Request(left_thinking(body, resume.prefill, reasoning)), prefix)
        elif not opened:
            # Without a closed block before it, a thinking model takes the text for its thoughts.
            thinks = bool(private) or await thinks_privately(client, asked)
            prefill = await working_prefill(client, body, thinks=thinks)
            if prefill and (prefill.parses_calls or not body.get("tools")):
                sent = prefilled(body, prefill, reasoning, content, thinks=thinks)
                return Plan(Request(sent), ReplyPrefix(reasoning, content))
        return "prefill_unsupported"

    def _start(self) -> str:
        """The edited text, unmarked, since the model is to take it for its own."""
        layout = self.layout
        if not self.settings.drop_outdated:
            return layout.text
        if layout.stale:
            return layout.text[: layout.stale.start].rstrip(" $")
        end = layout.valid_until
        # After a bare full stop, a model may take its reply for finished.
        return layout.text[:end] + "\n" * layout.text[end : end + 2].count("\n")

    async def _reprompted(self, fallback: str | None) -> Plan:
        layout, settings, question = self.layout, self.settings, self.edit.question
        feedback = await asyncio.to_thread(rewrite, layout, question, settings)
        distilled, text = None, feedback.text
        # With nothing but the corrections in it, the text could only come back as it is.
        others = len(layout.places(0, layout.valid_until)) > len(layout.corrected)
        if settings.reprompter and (others or not settings.drop_outdated):
            named = settings.reprompter
            model = named if isinstance(named, str) else self.client.model
            distilled = await distil(self.ask, model, question, feedback)
            text = distilled.text
        notes = [prompts.NOTE_BOLD if settings.emphasis else prompts.NOTE_PLAIN]
        notes += [prompts.NOTE_MASK] if prompts.MASK in text else []
        addition = prompts.GO_ON.format(feedback=text, notes=" ".join(notes))
        body = self._body(self._earlier_note("\n".join(feedback.earlier)), addition)
        return Plan(Request(body), None, fallback, distilled)

    def _earlier_note(self, shown: str) -> str:
        """The corrections of earlier rounds that the model would not otherwise see."""
        missing = [c for c in self.layout.earlier if find_passage(shown, c) < 0]
        plain = not self.settings.emphasis
        lines = [c if plain or "\n" in c or "**" in c else bold(c) for c in missing]
        return prompts.EARLIER.format(corrections="\n".join(lines)) if lines else ""

    def _body(self, *additions: str) -> Json:
        messages = self.edit.conversation
        if addition := "\n\n".join(filter(None, additions)):
            messages = with_addition(messages, addition)
        return dict(self.request.without(*_PREFILL_FIELDS).body) | {"messages": messages}
