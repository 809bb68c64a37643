"""Keeping a reply's status and headers from the client until the gates have let it through."""

import dataclasses
from collections.abc import Callable
from contextlib import aclosing

from cotgate.core.events import Events
from cotgate.core.flow import FlowState, HttpContext
from cotgate.core.request import Request
from cotgate.plugin.flow import Flow
from cotgate.plugin.stages import CallNext, Stage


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
