"""The running gateway: its parts, and what happens when an exchange ends."""

import asyncio
import contextlib
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from cotgate.access.accounts import Ledger, SharedLedger, Spent
from cotgate.access.guard import Caller, Guard
from cotgate.access.meter import Meter, book_open_calls
from cotgate.checks.closing import Closing
from cotgate.checks.deferred import DeferredChecks
from cotgate.checks.finding import Finding, Occasion, facts_in
from cotgate.checks.gate import Gate
from cotgate.checks.holding import Curtain
from cotgate.checks.runner import CheckRunner, Job
from cotgate.checks.sampling import draw
from cotgate.checks.side_calls import SideChannel
from cotgate.config.schema import KeyRules
from cotgate.config.setup import Setup
from cotgate.errors import ConfigError, GatewayError
from cotgate.monitoring.alerts import firing
from cotgate.monitoring.monitor import Monitor
from cotgate.pipeline.chain import Link, run_chain
from cotgate.pipeline.exchange import Exchange
from cotgate.pipeline.flow import Flow
from cotgate.pipeline.policy import Policy
from cotgate.pipeline.request import Request
from cotgate.pipeline.separation import separate
from cotgate.pipeline.services import Services
from cotgate.pipeline.stages import Events, Stage
from cotgate.pipeline.terms import Terms
from cotgate.store.caps import Purses, keeping_caps
from cotgate.store.database import open_store
from cotgate.store.keepsakes import Keepsakes
from cotgate.store.keys import read_keys, read_spending
from cotgate.store.leases import Pending
from cotgate.store.reader import Reader
from cotgate.store.recorder import Recorder
from cotgate.store.writer import LARGE_BYTES
from cotgate.telemetry.logs import log_exchange
from cotgate.telemetry.setup import Telemetry
from cotgate.telemetry.tracing import Span, Tracing
from cotgate.text.jsontext import Json
from cotgate.upstreams.failover import call_model
from cotgate.upstreams.http import open_session
from cotgate.upstreams.providers import require_known
from cotgate.upstreams.routing import Router

log = logging.getLogger("cotgate")
_FAULTS = (
    "store_errors",
    "records_lost",
    "redis_errors",
    "overloaded",
    "observer_errors",
    "reload_errors",
    "webhook_errors",
)
_BOOKED_TOGETHER = 64


class Gateway:
    """Making one raises SetupError for whatever would stop it serving on `host`."""

    router: Router
    channel: SideChannel
    checks: CheckRunner
    deferred: DeferredChecks

    def __init__(
        self,
        setup: Setup,
        host: str = "127.0.0.1",
        tracing: Tracing | None = None,
        ledger_file: Path | None = None,
        *,
        worker_grace: float | None = None,
    ) -> None:
        """Without Redis, processes share their keys' limits through `ledger_file`.

        With a `worker_grace` it is a worker's: it serves no model, and runs the queue's checks.
        """
        self.setup, self.host = setup, host
        self.config, self.registry, self.policies = setup.config, setup.registry, setup.policies
        require_known(self.config.upstreams)
        self.telemetry = Telemetry(self.firing_alerts, tracing)
        self.tracing = self.telemetry.tracing
        self.counts = Counter(dict.fromkeys(_FAULTS, 0))
        self.open_requests = 0
        self.engine = open_store(self.config.store)
        with self.engine.connect() as connection:
            self.stored_keys = read_keys(connection)
            spent = read_spending(connection)
        self._worker_grace = worker_grace
        self.guard = Guard(self.config, host, self.stored_keys)
        self.ledger = self._open_ledger(spent, ledger_file)
        self.recorder = Recorder(self.engine, self.config, self.counts)
        self.reader = Reader(self.engine, self.recorder.writer)
        self.read = self.reader.read
        self.monitor = Monitor(self.recorder, self.registry, self.telemetry.metrics, self.counts)
        self._terms: dict[tuple[str | None, str], Terms] = {}
        self._ended: list[tuple[Exchange, bool, Json | None]] = []
        self.recorder.writer.gather = self._gather
        self.keepsakes = Keepsakes()

    def _open_ledger(self, spent: dict[str, Spent], file: Path | None) -> Ledger:
        if self.config.redis is None:
            return SharedLedger(spent, file, self.setup.workers) if file else Ledger(spent)
        from cotgate.access.redis_ledger import RedisLedger  # noqa: PLC0415 - it needs its extra

        url, serves = self.config.redis.get_secret_value(), self._worker_grace is None
        return RedisLedger(spent, url, lambda: self.config.redis_down, self.counts, serves=serves)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as stack:
            stack.callback(self.engine.dispose)
            stack.callback(self.reader.close)
            stack.push_async_callback(asyncio.to_thread, self.telemetry.shutdown)
            self._session = await stack.enter_async_context(open_session())
            self.router = Router(self.config, self._session)
            self.channel = SideChannel(self.config, self.router, self.recorder.add_learning)
            self.checks = CheckRunner(self.channel, self.recorder, self.tracing, self.monitor)
            self.deferred = DeferredChecks(self.checks, self.recorder, self._revive)
            await stack.enter_async_context(self.recorder.running())
            await stack.enter_async_context(self.ledger.running())
            await stack.enter_async_context(self.monitor.running(self._session))
            await stack.enter_async_context(keeping_caps(self.recorder.writer, self._purses))
            for lifespan in self.registry.lifespans:
                await stack.enter_async_context(lifespan())
            await stack.enter_async_context(self._running_checks())
            yield

    def _purses(self) -> Purses:
        return self.policies.purses()

    def _running_checks(self) -> contextlib.AbstractAsyncContextManager[None]:
        if self._worker_grace is None:
            return self.deferred.running()
        from cotgate.checks.worker import Worker  # noqa: PLC0415 - it needs the postgres extra

        return Worker(self.checks, self.recorder, self._revive, self._worker_grace).running()

    def adopt(self, setup: Setup) -> None:
        """Serve new requests by another config. Open ones end under the one they began with."""
        old, new = self.config, setup.config
        for name in ("store", "redis", "checks"):
            if getattr(old, name) != getattr(new, name):
                raise ConfigError(f'A change of "{name}" needs a restart.')
        self.guard = Guard(new, self.host, self.stored_keys)
        if (list(old.upstreams.items()), old.models) != (list(new.upstreams.items()), new.models):
            self.router = Router(new, self._session)
        setup.policies.keep_spending(self.policies)
        self.channel = self.channel.under(new, self.router)
        self.setup, self.policies, self._terms = setup, setup.policies, {}
        self.config = self.recorder.config = new
        self.recorder.writer.room = new.limits.record_buffer

    def meter(self, key: KeyRules | None) -> Meter | None:
        return Meter(key, self.ledger, self.recorder.add_spending) if key else None

    def bind(self, exchange: Exchange, key: KeyRules | None, policy: Policy) -> None:
        """Put an exchange under its key, its policy and the config of this moment."""
        exchange.key = key.name if key else None
        exchange.policy, exchange.policy_version = policy.name, policy.version
        if hiding := policy.hiding_stage:
            # The record is closed by this, and may hold a trace that the stage never gets to see.
            exchange.decisions.add(hiding, "hid")
        known = self._terms.get((exchange.key, policy.version))
        # A request that was being read during a reload brings its key as it was before.
        if known is None or (known.meter and known.meter.key is not key and known.meter.key != key):
            known = Terms(self.channel, self.meter(key), policy.screenings)
            self._terms[exchange.key, policy.version] = known
            self.recorder.add_policy(policy.version, policy.stages)
        exchange.terms = known

    def firing_alerts(self) -> dict[tuple[str, str], bool]:
        """It blocks. Metrics matter most when something is unwell, so it does not fail."""
        try:
            with self.engine.connect() as connection:
                return firing(connection)
        except sa.exc.SQLAlchemyError:
            return {}

    def key_named(self, name: str | None) -> KeyRules | None:
        keys = [*self.config.keys, *(stored.rules for stored in self.stored_keys)]
        return next((key for key in keys if key.name == name), None)

    def _revive(self, pending: Pending) -> Job | None:
        check, exchange = self.policies.check_at(pending.slot), pending.exchange
        if not (check and check.spec.name == pending.check and exchange) or exchange.masked:
            return None
        key = self.key_named(exchange.key)
        if exchange.key and key is None:
            return None
        try:
            self.bind(exchange, key, self.policies.select(key, exchange.request.model))
        except GatewayError:
            return None
        return Job(check, exchange, None, pending.occasion)

    def serve(self, flow: Flow, caller: Caller) -> None:
        """Give the flow what its stages may ask of the gateway."""
        flow.services = Services(self, flow.exchange, flow.wire, caller)

    def events(self, flow: Flow, policy: Policy) -> Events:
        """The reply to the flow's request, through the policy's stages."""
        request, limits = flow.exchange.request, self.config.limits
        if not policy.links:
            return self._call_upstream(flow, request)
        links: list[Link] = []
        curtain = None
        for link in policy.links:
            if isinstance(link, Link):
                links.append(link)
                continue
            gate: Stage = Gate(link, self.checks, limits)
            if curtain is None:
                curtain = Curtain(flow, self._call_upstream)
                gate = curtain.around(gate)
            links.append(Link(link.name, link.phase, gate))
        upstream = curtain.call_upstream if curtain else partial(self._call_upstream, flow)
        separated = partial(separate, flow, flow.exchange.terms.channel or self.channel, upstream)
        return run_chain(links, flow, request, separated, limits.held_text)

    def _call_upstream(self, flow: Flow, request: Request) -> Events:
        channel = flow.exchange.terms.channel or self.channel
        return call_model(channel.router, channel.config.limits, flow, request)

    async def prepare_finish(self, flow: Flow, policy: Policy, closing: Closing) -> None:
        """Before the reply's last bytes, so that whoever has those can also find the record."""
        if policy.screenings or any(check.settings.targets for check in policy.checks):
            wanted = _wants_text(flow, policy)
            await closing.prepare(flow.exchange, policy, self.recorder, wanted=wanted)
        if policy.links:
            await flow.services.prepare_close()

    def finish(self, flow: Flow, policy: Policy, span: Span, closing: Closing) -> None:
        """Runs for every exchange, however it ended."""
        exchange = flow.exchange
        exchange.duration = time.time() - exchange.created
        if exchange.attempts:
            exchange.error = exchange.error or exchange.attempt.error
        span.end_call(exchange, exchange.error)
        sampled = []
        for check in policy.checks if exchange.origin == "live" else ():
            due = not check.settings.holds_replies and exchange.attempts and not exchange.error
            number, rate = closing.draw_for(check, exchange) if due else (1.0, 0.0)
            if check.purse:
                check.purse.gateways = self.ledger.gateways or 1
                check.purse.earn(exchange.usage.total, rate)
            if rate and (drawn := draw(number, rate, check.purse)):
                attempt = exchange.delivered_attempt % len(exchange.attempts)
                occasion = Occasion(drawn.weight, exchange.attempt.model, attempt)
                sampled.append(Job(check, exchange, flow.wire, occasion, drawn.affordable))
        if not sampled:
            self._ended.append((exchange, _wants_text(flow, policy), closing.text))
            if len(self._ended) >= _BOOKED_TOGETHER or exchange.size > LARGE_BYTES:
                self.book_ended()
        elif self._book(exchange, True, closing.text):  # At once, to be stored before its checks.
            for job in sampled:
                job.stored_whole = closing.stored_whole
                self.deferred.add(job)
        log_exchange(exchange)
        if policy.links:
            self._close_services(flow)
        for observer in self.registry.observers:
            try:
                observer(exchange)
            except Exception:
                self.counts["observer_errors"] += 1
                log.exception("an observer failed on exchange %s", exchange.id)

    def finish_relayed(self, exchange: Exchange) -> None:
        exchange.duration = time.time() - exchange.created
        self._book(exchange, False, None)
        log_exchange(exchange)

    def _gather(self) -> None:
        self.book_ended()
        book_open_calls(self.ledger)

    def book_ended(self) -> None:
        """Several at once, while this code is in the processor's caches."""
        ended, self._ended = self._ended, []
        for exchange, wanted, text in ended:
            self._book(exchange, wanted, text)

    def _book(self, exchange: Exchange, wanted: bool, text: Json | None) -> bool:
        """Whether it is on its way to the store."""
        try:
            recorded = self.recorder.add_exchange(exchange, wanted=wanted, text=text)
            self.monitor.exchange_ended(exchange)
        except Exception:
            self.counts["records_lost"] += 1
            log.exception("exchange %s could not be recorded", exchange.id)
            return False
        return recorded

    def finish_preview(self, flow: Flow, span: Span, text: Json | None) -> None:
        """A preview is recorded for what it cost."""
        exchange = flow.exchange
        exchange.duration = time.time() - exchange.created
        self._close_services(flow)
        span.end_call(exchange, exchange.error)
        self.recorder.add_exchange(exchange, wanted=False, text=text)

    def _close_services(self, flow: Flow) -> None:
        exchange_id = flow.exchange.id

        def record(finding: Finding, number: int, evidence: Json | None) -> None:
            spec = self.registry.stages.get(finding.check)
            facts = facts_in(spec.facts if spec else (), finding.detail)
            slot = f"{finding.check}#{number:04}"
            self.recorder.add_finding(
                exchange_id, slot, finding, facts, terms=flow.exchange.terms, evidence=evidence
            )
            self.monitor.finding_ended(flow.exchange, finding, facts, Occasion())

        for mark in flow.services.close(record):
            self.recorder.add_mark(exchange_id, mark)


def _wants_text(flow: Flow, policy: Policy) -> bool:
    return policy.needs_text or flow.checked or flow.exchange.origin != "live"
