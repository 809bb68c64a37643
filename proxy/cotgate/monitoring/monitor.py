"""Where each finished exchange and finding is counted."""

import asyncio
import contextlib
import json
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

import aiohttp

from cotgate.background import in_background
from cotgate.core.exchange import Exchange
from cotgate.core.finding import Finding, Selection, is_lost
from cotgate.monitoring import alerts
from cotgate.monitoring.webhook import Webhook
from cotgate.policy.registry import Registry
from cotgate.store.recorder import Recorder
from cotgate.store.tallies import PERIOD, answering_models
from cotgate.store.write_batch import WriteKind
from cotgate.telemetry.metrics import Metrics
from cotgate.text.jsontext import Json
from cotgate.text.storable import storable

log = logging.getLogger("cotgate")
NO_TRACE = "no_trace"
OTHER_MODELS = "other"
_MOST_UNLISTED_MODELS = 50
_LONGEST_MODEL_NAME = 200
_FEED_SECONDS = 1.0
_LAST_SEND_SECONDS = 2
_REMEMBERED_SECONDS = 86400


def signal_titles(registry: Registry) -> dict[str, str]:
    declared = {
        signal.name: signal.title for spec in registry.checks.values() for signal in spec.signals
    }
    return {NO_TRACE: "Replies with no reasoning"} | declared


class Monitor:
    def __init__(
        self, recorder: Recorder, registry: Registry, metrics: Metrics, counts: Counter[str]
    ):
        self._recorder = recorder
        self._add_to = recorder.writer.add_to
        self._registry = registry
        self._metrics = metrics
        self._counts = counts
        self._unlisted: set[str] = set()
        self._observed: dict[tuple[str, str], list[int]] = {}

    @property
    def models(self) -> list[str]:
        """Those that have answered, and are not in the config."""
        return sorted(self._unlisted)

    def exchange_ended(self, exchange: Exchange) -> None:
        ended_well, usage = exchange.error is None, exchange.usage
        model = self._label(exchange.request.model, answered=ended_well)
        self._metrics.exchange_ended(exchange, model)
        if exchange.origin != "live":
            return
        cell = _start(exchange), model, exchange.policy, "", "", "ok" if ended_well else "failed"
        self._add_to(WriteKind.TALLY, cell, (1, 1, 1, len(exchange.attempts), usage.total))
        if ended_well and exchange.attempts:
            attempt = exchange.attempt
            self._observe(
                self._label(attempt.model, answered=True), NO_TRACE, not attempt.has_trace
            )

    def finding_ended(
        self, exchange: Exchange, finding: Finding, facts: Json, selection: Selection
    ) -> None:
        model = self._label(
            selection.model or exchange.request.model, answered=finding.status == "done"
        )
        sampled = exchange.origin == "live" and not selection.further
        self._metrics.finding_ended(finding, model, selection.weight if sampled else 0)
        spec = self._registry.specs.get(finding.check)
        if exchange.origin != "live" or spec is None:
            return
        place, weight = (_start(exchange), model, exchange.policy, finding.check), selection.weight
        method = {
            f.title: facts[f.key] for f in spec.facts if f.role == "method" and f.key in facts
        }
        outcome = _outcome(finding) if sampled else "further"
        sums = 1, weight, weight**2, finding.calls, finding.usage.total
        self._add_to(WriteKind.TALLY, (*place, json.dumps(method), outcome), sums)
        for fact in spec.facts if sampled else ():
            if fact.role == "overall" and type(value := facts.get(fact.key)) is bool:
                cell = (*place, "{}", f"{fact.key}:{json.dumps(value)}")
                self._add_to(WriteKind.TALLY, cell, (1, weight, weight**2, 0, 0))
        for signal in getattr(spec, "signals", ()) if sampled else ():
            if (hit := signal.read(finding.label, facts)) is not None:
                self._observe(model, signal.name, hit)

    @contextlib.asynccontextmanager
    async def running(self, session: aiohttp.ClientSession) -> AsyncIterator[None]:
        since = time.time() - _REMEMBERED_SECONDS
        known = await self._recorder.writer.transact(
            lambda c: answering_models(c, since, _MOST_UNLISTED_MODELS)
        )
        self._unlisted = set(known or ()) - {OTHER_MODELS, *self._recorder.config.models}
        writer = self._recorder.writer
        webhook = Webhook(session, self._recorder, signal_titles(self._registry), self._counts)
        try:
            feeding = _repeat(lambda: asyncio.shield(self._feed(webhook)))
            async with in_background(feeding, _repeat(webhook.send_due)):
                yield
        finally:
            writer.gather()
            if not writer.unavailable:
                await writer.briefly(self._finish(webhook))

    def _label(self, model: str, *, answered: bool) -> str:
        """Clients choose the name, so only some that a server has answered to are told apart."""
        if model in self._unlisted or model in self._recorder.config.models:
            return model
        fits = len(self._unlisted) < _MOST_UNLISTED_MODELS and len(model) <= _LONGEST_MODEL_NAME
        if answered and fits and storable(model) == model:
            self._unlisted.add(model)
            return model
        return OTHER_MODELS

    def _observe(self, model: str, signal: str, hit: bool) -> None:
        if model != OTHER_MODELS:
            seen = self._observed.setdefault((model, signal), [0, 0])
            seen[0] += hit
            seen[1] += 1

    async def _feed(self, webhook: Webhook) -> None:
        seen, self._observed = self._observed, {}
        if not seen:
            return
        feed = partial(alerts.feed, seen=seen, config=self._recorder.config.alerts)
        raised = await self._recorder.writer.transact(feed)
        for alert in raised or ():
            log.warning("drift alert: %r", webhook.text(alert))
        for key, (hits, count) in seen.items() if raised is None else ():
            since = self._observed.get(key, [0, 0])
            self._observed[key] = [since[0] + hits, since[1] + count]

    async def _finish(self, webhook: Webhook) -> None:
        """The last replies may raise an alert too, and there may be no restart to send it."""
        await self._feed(webhook)
        await webhook.hand_over()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LAST_SEND_SECONDS):
                await webhook.send_due()
        await webhook.hand_over()


async def _repeat(work: Callable[[], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(_FEED_SECONDS)
        await work()


def _start(exchange: Exchange) -> int:
    return int(exchange.created // PERIOD) * PERIOD


def _outcome(finding: Finding) -> str:
    if finding.status == "done":
        return f"label:{finding.label}"
    shed = finding.status == "skipped" and is_lost(finding.status, finding.reason)
    return "shed" if shed else f"status:{finding.status}"
