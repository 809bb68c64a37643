"""The stage: find the edit, plan the request, pass the reply on and record the revision."""

import asyncio
from dataclasses import dataclass

import msgspec

from cotgate import (
    CallNext,
    Events,
    Finding,
    Finish,
    Flow,
    Reasoning,
    Request,
    Text,
    Work,
    parse_options,
)
from cotgate.errors import GatewayError
from cotgate.text import Json, Tokens
from cotgate_plugins.edit import sources
from cotgate_plugins.edit.layout import Layout
from cotgate_plugins.edit.outcome import outcome
from cotgate_plugins.edit.plan import Plan, Planner
from cotgate_plugins.edit.prefix import PrefixJoiner
from cotgate_plugins.edit.reprompter import Previews
from cotgate_plugins.edit.settings import NAME, EditOptions, EditSettings
from cotgate_plugins.edit.sources import Edit

_MESSAGES = {
    "kept": "The model went on with the correction.",
    "reverted": "The model went back to what was corrected.",
    "unclear": "The reply names both the old and the new version, or neither.",
}


@dataclass(frozen=True)
class Revision:
    edit: Edit
    layout: Layout
    plan: Plan
    work: Work

    @property
    def summary(self) -> Json:
        """It holds no one's text."""
        parent, distilled = self.edit.parent, self.plan.distilled
        return {
            "parent": parent and parent.exchange.id,
            "round": self.edit.round,
            "strategy": self.plan.strategy,
            "fallback": self.plan.fallback,
            "reprompter": distilled and distilled.outcome,
        }

    @property
    def diff(self) -> list[Json]:
        shown = ("old", "new", "old_start", "start")
        return [{name: getattr(change, name) for name in shown} for change in self.edit.changes]

    @property
    def detail(self) -> Json:
        texts, distilled = self.edit.texts, self.plan.distilled
        return self.summary | {
            "diff": self.diff,
            "original": texts.original,
            "edited": texts.edited,
            "corrections": list(dict.fromkeys([*self.layout.earlier, *self.layout.corrections])),
            "conversation": self.edit.conversation,
            "rejected": texts.reply._asdict(),
            "distilled": distilled and distilled._asdict(),
        }


class EditStage:
    def __init__(self, settings: EditSettings) -> None:
        self._settings = settings
        self._previews = Previews()

    async def __call__(self, flow: Flow, request: Request, call_next: CallNext) -> Events:
        # A key's policy and a model's may both have the stage, and the outer one does the work.
        done = NAME in flow.results
        revision = None if done else await self._revise(flow, request)
        if revision is None:
            if not done:
                flow.services.mark(
                    sources.topic(sources.before_reply(sources.messages_of(request)))
                )
            async for event in call_next(request):
                yield event
            return
        flow.services.mark(sources.topic(revision.edit.conversation))
        revision.work.finding.detail |= revision.detail
        flow.results[NAME] = revision.summary | {"outcome": None}
        async for event in _reply(flow, revision, call_next):
            yield event

    async def preview(self, flow: Flow, request: Request) -> Json:
        revision = await self._revise(flow, request)
        if revision is None:
            message = 'There is no edit: give "edited", with "original" or "exchange_id".'
            raise GatewayError(400, "invalid_request", message)
        work, sent = revision.work, revision.plan.request
        work.finding = Finding.skipped("preview", "No reply was asked for.", **revision.summary)
        diff = revision.diff
        if revision.edit.guessed and flow.options.get(NAME) is None:
            diff = [change | {"old": None} for change in diff]  # The client did not send it.
        shown = {"diff": diff, "prompt": sent.body["messages"], "request": dict(sent.body)}
        return revision.summary | shown | {"usage": work.client.usage}

    async def _revise(self, flow: Flow, request: Request) -> Revision | None:
        options, edit, named = None, None, bool(flow.exchange.users)
        if flow.options.get(NAME) is not None:
            options = parse_options(EditOptions, flow.options[NAME], NAME)
            edit = await sources.requested(flow.services, request, options, named=named)
        elif self._settings.detect:
            edit = await sources.detected(flow.services, request, named=named)
        if edit is None:
            return None
        layout = await asyncio.to_thread(Layout, edit.texts.edited, edit.changes, edit.earlier)
        work, settings = flow.services.begin(NAME, request.model), self._settings.under(options)
        ask = self._previews.asker(
            work.client, flow.services, preview=flow.exchange.origin == "on_demand"
        )
        plan = await Planner(request, edit, layout, settings, work.client, ask).plan()
        return Revision(edit, layout, plan, work)


async def _reply(flow: Flow, revision: Revision, call_next: CallNext) -> Events:
    prefix, size = revision.plan.prefix, 0
    added: list[str] = []
    joiners: dict[int, PrefixJoiner] = {}
    try:
        async for received in call_next(revision.plan.request):
            if prefix and received.choice not in joiners:
                joiners[received.choice] = PrefixJoiner(prefix)
            for event in joiners[received.choice].feed(received) if prefix else [received]:
                if prefix and (attempts := flow.exchange.attempts):
                    attempts[received.source.attempt if received.source else -1].join(event)
                if event.choice == 0 and isinstance(event, Finish):
                    await _conclude(flow, revision, "".join(added))
                elif event.choice == 0 and isinstance(event, Text | Reasoning):
                    own = not (prefix and joiners[0].is_start(event))
                    if own and size < sources.MAX_CHARACTERS:
                        added.append(event.text or "\n")
                        size += len(added[-1])
                yield event
    finally:
        # Usage comes after the finish reason.
        if attempts := flow.exchange.attempts:
            reply, aside = attempts[-1].usage, revision.work.client.usage
            if prefix and aside.total:  # No reprompter ran, so that is the cost of rendering.
                reply, aside = reply + aside, Tokens()
            tokens = {"reply": reply, "reprompter": aside}
            revision.work.finding.detail["tokens"] = msgspec.to_builtins(tokens)


async def _conclude(flow: Flow, revision: Revision, added: str) -> None:
    label = await asyncio.to_thread(outcome, revision.layout, revision.edit.question, added)
    flow.results[NAME] = revision.summary | {"outcome": label}
    detail = revision.work.finding.detail | {"message": _MESSAGES[label]}
    revision.work.finding = Finding(label=label, detail=detail)
