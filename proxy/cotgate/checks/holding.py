"""Keeping a reply from the client, its headers included, until the gates have let it through."""

import dataclasses
from collections.abc import Callable
from contextlib import aclosing
from typing import NamedTuple

from cotgate.config.schema import Limits
from cotgate.core.events import Event, Events, Reasoning, Text, ToolCall
from cotgate.core.exchange import Exchange
from cotgate.core.flow import FlowState, HttpContext
from cotgate.core.reply import Reply
from cotgate.core.request import Request
from cotgate.errors import GatewayError, UpstreamError, too_long_to_hold
from cotgate.plugin.flow import Flow
from cotgate.plugin.stages import CallNext, Stage

# About what an event and its frame take in memory, so that a flood of empty ones is bounded too.
_EVENT_BYTES = 256


class Part(NamedTuple):
    """One choice of one attempt. In `view` it is the only choice, and the delivered one."""

    attempt: int
    choice: int
    view: Exchange


class Held(NamedTuple):
    """A whole reply. It has no `parts` if a stage wrote it without calling the model."""

    events: list[Event]
    parts: list[Part]


async def hold(exchange: Exchange, events: Events, limits: Limits) -> Held:
    earlier = len(exchange.attempts)
    held: list[Event] = []
    text = size = 0
    try:
        async with aclosing(events):
            async for event in events:
                frame = event.source
                new_frame = frame and not (held and held[-1].source is frame)
                size += _EVENT_BYTES + (len(frame.raw) if frame and new_frame else 0)
                text += _text_length(event)
                if text > limits.held_text:
                    raise too_long_to_hold(f"{limits.held_text} characters (limits.held_text)")
                if size > limits.reply_body:
                    raise too_long_to_hold(f"{limits.reply_body} bytes (limits.reply_body)")
                held.append(event)
    except UpstreamError as error:
        if error.status >= 300:
            raise
        # An error under HTTP 200 comes in a frame that may also hold unchecked text.
        raise GatewayError(502, "upstream_error", error.message) from error
    sources = {event.source.attempt for event in held if event.source}
    attempts = sorted(sources) or range(earlier, len(exchange.attempts))[-1:]
    return Held(held, [part for index in attempts for part in _parts(exchange, index, limits)])


class HeldHeaders:
    """Gives each upstream call of a gated request an HTTP context of its own.

    A keep-alive sends the flow's headers, so they must not be those of a reply that is still held.
    """

    def __init__(self, flow: Flow, call: Callable[[FlowState, Request], Events]) -> None:
        self._flow = flow
        self._call = call
        self._contexts: dict[int, HttpContext] = {}

    def call_upstream(self, request: Request) -> Events:
        exchange, http = self._flow.exchange, dataclasses.replace(self._flow.http, withheld=True)
        if self._contexts:
            # With the same key, a server would give the rejected reply again.
            http.request_headers = [h for h in http.request_headers if h[0] != "idempotency-key"]
        self._contexts[len(exchange.attempts)] = http
        return self._call(FlowState(exchange, http), request)

    def around(self, gate: Stage) -> Stage:
        """The outermost gate: what it lets out brings its attempt's headers with it."""

        async def stage(flow: Flow, request: Request, call_next: CallNext) -> Events:
            shown = None
            async with aclosing(gate(flow, request, call_next)) as events:
                async for event in events:
                    latest = len(flow.exchange.attempts) - 1 if shown is None else shown
                    attempt = event.source.attempt if event.source else latest
                    if attempt != shown and attempt >= 0:
                        shown = attempt
                        self._show(attempt)
                    yield event
            if shown is not None:
                flow.http.ending = self._http_of(shown).ending

        return stage

    def _http_of(self, attempt: int) -> HttpContext:
        """The retries and fallbacks of one call share its context."""
        return self._contexts[max(first for first in self._contexts if first <= attempt)]

    def _show(self, attempt: int) -> None:
        http, own = self._flow.http, self._http_of(attempt)
        http.status, http.reply_headers = own.status, own.reply_headers
        http.streaming = own.streaming
        self._flow.exchange.attempts[attempt].withheld = False


def _parts(exchange: Exchange, index: int, limits: Limits) -> list[Part]:
    attempt = exchange.attempts[index]
    reply = attempt.reply
    if reply.clipped:
        raise too_long_to_hold(f"{limits.held_text} characters (limits.held_text)")
    parts, whole = [], attempt.whole_reply.choices if attempt.joined else []
    for position, choice in enumerate(reply.choices or [reply.first]):
        joined = attempt.joined and Reply(whole[position : position + 1], reply.usage)
        alone = dataclasses.replace(attempt, received=Reply([choice], reply.usage), joined=joined)
        view = dataclasses.replace(exchange, attempts=[alone], delivered_attempt=0, delivered=None)
        parts.append(Part(index, position, view))
    return parts


def _text_length(event: Event) -> int:
    if isinstance(event, Text | Reasoning):
        return len(event.text)
    return len(event.arguments) if isinstance(event, ToolCall) else 0
