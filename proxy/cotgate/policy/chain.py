"""Running a request through a policy's stages."""

import logging
from collections import deque
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial

from cotgate.core.events import Event, Events, Finish, Reasoning, Text
from cotgate.core.reply import ReplyBuilder
from cotgate.core.request import Request
from cotgate.errors import GatewayError, Refusal
from cotgate.plugin.flow import Flow
from cotgate.plugin.stages import CallNext, Phase, Stage, StageSettings, StageSpec

log = logging.getLogger("cotgate")
_MAX_REPLAY = 200_000


@dataclass(frozen=True)
class ConfiguredStage:
    """A stage as one policy configured it. `settings` tells two uses of one stage apart."""

    name: str
    phase: Phase
    stage: Stage
    may_fail: bool = False
    shadow: bool = False
    outermost: bool = False
    settings: StageSettings | None = None
    spec: StageSpec | None = None


async def run_chain(
    chain: Sequence[ConfiguredStage],
    flow: Flow,
    request: Request,
    upstream: CallNext,
    text_limit: int,
) -> Events:
    """The events for the client. Closing this closes every stage and upstream call under it."""
    async with AsyncExitStack() as stack:
        delivered = flow.exchange.delivered = ReplyBuilder(text_limit)
        async for event in _enter(chain, flow, upstream, stack, request):
            delivered.add(event)
            if isinstance(event, Text | Reasoning) and event.written:
                delivered.mark_written(event)
            elif isinstance(event, Finish) and flow.exchange.attempts:
                if event.source:
                    flow.exchange.delivered_attempt = event.source.attempt
                _require_whole_signed_blocks(flow, delivered, event.choice)
            yield event
        if not delivered.finish_reasons and _finish_was_due(flow):
            raise GatewayError(500, "stage_failed", "A stage ended the reply without a Finish.")


def _enter(
    chain: Sequence[ConfiguredStage],
    flow: Flow,
    upstream: CallNext,
    stack: AsyncExitStack,
    request: Request,
) -> Events:
    """As a closure it would refer to itself, and so keep the request in memory."""
    if chain:
        run = _run_optional if chain[0].may_fail else _run_required
        events = run(chain[0], flow, request, partial(_enter, chain[1:], flow, upstream, stack))
    else:
        events = upstream(request)
    stack.push_async_callback(events.aclose)
    return events


def _finish_was_due(flow: Flow) -> bool:
    """Some servers give a plain reply no finish reason, and that is no stage's fault."""
    exchange = flow.exchange
    if flow.http.streaming or not exchange.attempts:
        return True
    return exchange.attempt.reply.first.finish_reason is not None


def _require_whole_signed_blocks(flow: Flow, delivered: ReplyBuilder, choice: int) -> None:
    """A provider rejects an altered signed block on the next turn, far from the cause."""
    received = flow.exchange.attempt.received
    if not isinstance(received, ReplyBuilder):
        return
    for block in received.signed_blocks(choice):
        sent = delivered.reasoning_block(choice, block)
        if any(sent) and sent != received.reasoning_block(choice, block):
            message = "A stage altered a signed reasoning block; it must pass or withhold it whole."
            raise GatewayError(500, "stage_failed", message)


async def _run_required(
    entry: ConfiguredStage, flow: Flow, request: Request, call_next: CallNext
) -> Events:
    try:
        events = entry.stage(flow, request, call_next)
        try:
            async for event in events:
                if not isinstance(event, Event):
                    raise TypeError(f"a stage must yield events, not {type(event).__name__}")
                yield event
        finally:
            await events.aclose()
    except Refusal as refusal:
        flow.exchange.decisions.add_refusal(entry.name, refusal)
        raise
    except GatewayError:
        raise
    except Exception as error:
        log.exception('stage "%s" failed in exchange %s', entry.name, flow.exchange.id)
        raise _StageFailure(entry) from error


class _StageFailure(GatewayError):
    def __init__(self, entry: ConfiguredStage) -> None:
        super().__init__(500, "stage_failed", f'The stage "{entry.name}" failed; see the log.')
        self.entry = entry


class _Bypass:
    """Remembers what a stage has read but not passed on, so the reply can go on without it."""

    def __init__(self, call_next: CallNext) -> None:
        self._call_next = call_next
        self.inner: Events | None = None
        self.unsent: deque[Event] = deque()
        self.possible = True

    async def call_next(self, request: Request) -> Events:
        self.inner = self._call_next(request)
        self.unsent.clear()
        try:
            async for event in self.inner:
                self.possible &= len(self.unsent) < _MAX_REPLAY
                if self.possible:
                    self.unsent.append(event)
                yield event
        except GatewayError:
            self.possible = False
            raise

    def note_sent(self, event: Event) -> None:
        for position, taken in enumerate(self.unsent):
            if taken.source is event.source and type(taken) is type(event):
                for _ in range(position + 1):
                    self.unsent.popleft()
                return
        # The stage sent text of its own, so there is no telling which of the rest would repeat it.
        self.possible = False


async def _run_optional(
    entry: ConfiguredStage, flow: Flow, request: Request, call_next: CallNext
) -> Events:
    bypass = _Bypass(call_next)
    events = _run_required(entry, flow, request, bypass.call_next)
    try:
        async for event in events:
            bypass.note_sent(event)
            yield event
        return
    except _StageFailure as failure:
        if failure.entry is not entry or not bypass.possible:
            raise
    finally:
        await events.aclose()
    flow.decide(entry.name, "bypassed")
    for event in bypass.unsent:
        yield event
    async for event in bypass.inner or call_next(request):
        yield event
