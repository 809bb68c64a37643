"""Running checks: on demand, for a gate, or in the background across restarts."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field, replace

import msgspec

from cotgate.background import in_background
from cotgate.checks.finding import Finding, Occasion
from cotgate.checks.side_calls import SideCallError, SideChannel, SideClient, StopCheck
from cotgate.errors import Refusal
from cotgate.monitoring.monitor import Monitor
from cotgate.pipeline.exchange import Exchange
from cotgate.pipeline.flow import Wire
from cotgate.pipeline.policy import ConfiguredCheck
from cotgate.pipeline.reply import Reply
from cotgate.pipeline.terms import Decisions
from cotgate.store.leases import Orphan
from cotgate.store.recorder import Recorder
from cotgate.telemetry.logs import current_exchange
from cotgate.telemetry.tracing import Tracing
from cotgate.text.jsontext import Json, dumps

log = logging.getLogger("cotgate")
_LEASE_ROUND_SECONDS = 2.0
# The start of the slot of a check that someone began in the console. It sorts after the others.
BY_HAND = "~console/"
_WOULD = {"allowed": "would_allow", "rejected": "would_reject", "blocked": "would_block"}
_MAX_QUEUED_BYTES = 256 * 1024 * 1024


@dataclass
class Job:
    """`finding` is the outcome so far, so that a check that is cancelled still has its cost."""

    check: ConfiguredCheck
    exchange: Exchange
    wire: Wire | None
    occasion: Occasion = field(default_factory=Occasion)
    finding: Finding = field(
        default_factory=lambda: Finding.failed("interrupted", "The check was stopped.")
    )

    traced: bool = False

    @property
    def size(self) -> int:
        return len(self.exchange.request.raw)


class CheckRunner:
    """`revive` gives the job for a check that another process left, if the config still has it."""

    def __init__(
        self,
        channel: SideChannel,
        revive: Callable[[Orphan], Job | None],
        recorder: Recorder,
        tracing: Tracing,
        monitor: Monitor,
    ) -> None:
        self._monitor = monitor
        self._channel = channel
        self._revive = revive
        self._recorder = recorder
        self._tracing = tracing
        self._queue: asyncio.Queue[Job] = asyncio.Queue(channel.config.checks.queue)
        self._queued_bytes = 0
        self._open_gates = 0

    async def run(self, job: Job, *, for_gate: bool = False) -> Finding:
        """Always gives a finding: whatever goes wrong in the check is its `reason`."""
        check, exchange, terms = job.check, _as_screened(job.exchange), job.exchange.terms
        span, job.traced = self._tracing.start_check(check.spec.name, exchange), True
        current_exchange.set(job.exchange)
        model = exchange.attempt.model if exchange.attempts else exchange.request.model
        channel = terms.channel or self._channel
        client = SideClient(
            channel, model, job.wire, span, check.purse, for_gate=for_gate, terms=terms
        )
        client.replica = (model, exchange.attempt.upstream) if exchange.attempts else None
        seconds = self._channel.config.checks.gate_timeout
        deadline = asyncio.timeout(seconds if for_gate else None)
        finding = job.finding
        try:
            async with deadline:
                # A copy, since a check may return the same finding for every exchange.
                finding = msgspec.structs.replace(await check.run(exchange, client))
            if finding.status == "done" and finding.label not in check.spec.labels:
                raise ValueError(f"the label {finding.label!r} is not one that the check declares")
            dumps(finding)  # One that can't be stored would stay pending for ever.
        except StopCheck as stop:
            finding = Finding.skipped(stop.reason, str(stop))
        except SideCallError as error:
            finding = Finding.failed("probe_failed", str(error))
        except Exception:
            if deadline.expired():
                message = f"The check took over {seconds:g} s (checks.gate_timeout)."
                finding = Finding.failed("check_timeout", message)
            else:
                log.exception('check "%s" failed on exchange %s', check.name, exchange.id)
                finding = Finding.failed("check_error", "The check raised an error; see the log.")
        finally:
            client.release()
            span.end_check(check.spec.name, finding, exchange)
            finding.check, finding.calls, finding.usage = check.name, client.calls, client.usage
            job.finding = finding
        return finding

    async def run_for_gate(self, job: Job) -> None:
        """Run a check that a client is waiting for, at once, and leave its finding in `job`."""
        if self._open_gates >= self._channel.config.checks.gate_queue:
            job.finding = Finding.skipped("queue_full", "Too many gates were checking a reply.")
            return
        self._open_gates += 1
        try:
            await self.run(job, for_gate=True)
        finally:
            self._open_gates -= 1

    def record(
        self, job: Job, finding: Finding, slot: str | None = None, *, was_pending: bool = False
    ) -> None:
        check, exchange, occasion = job.check, job.exchange, job.occasion
        if check.settings.shadow and finding.status != "pending":
            occasion = occasion._replace(action=_WOULD[check.settings.action_on(finding)])
        finding.check, facts = check.name, check.spec.facts_in(finding.detail)
        self._recorder.add_finding(
            exchange.id,
            slot or check.slot,
            finding,
            facts,
            occasion,
            exchange.terms,
            was_pending=was_pending,
        )
        if finding.status != "pending":
            self._conclude(exchange, finding, facts, occasion, traced=job.traced)

    def _conclude(
        self, exchange: Exchange, finding: Finding, facts: Json, occasion: Occasion, *, traced: bool
    ) -> None:
        """A finding of a check that never ran gets its evaluation event here."""
        if not traced:
            self._tracing.start_check(finding.check, exchange).end_check(
                finding.check, finding, exchange
            )
        self._monitor.finding_ended(exchange, finding, facts, occasion)

    def defer(self, job: Job) -> None:
        """Queue a check of an exchange that has been recorded."""
        if (original := job.exchange.request.original) and original.gaps:
            message = f"The request has {original.gaps[0]}, which a probe could not repeat."
            self.record(job, Finding.skipped("request_not_repeatable", message))
            return
        self.record(job, Finding(status="pending"))
        self._enqueue(job)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Checks still open at the end stay pending in the store, for the next start."""
        workers = (self._work() for _ in range(self._channel.config.checks.concurrency))
        async with in_background(*workers, self._keep_leases()):
            yield

    def _enqueue(self, job: Job) -> None:
        if self._queue.full() or self._queued_bytes + job.size > _MAX_QUEUED_BYTES:
            shed = Finding.skipped("queue_full", "Too many checks were waiting.")
            self.record(job, shed, was_pending=True)
        else:
            self._queued_bytes += job.size
            self._queue.put_nowait(job)

    async def _work(self) -> None:
        while True:
            job = await self._queue.get()
            self._queued_bytes -= job.size
            self.record(job, await self.run(job), was_pending=True)
            current_exchange.set(None)

    async def _keep_leases(self) -> None:
        while True:
            room = self._queue.maxsize - self._queue.qsize()
            for orphan in await self._recorder.renew_and_adopt(room):
                if job := self._revive(orphan):
                    self._enqueue(job)
                    continue
                finding = (
                    Finding.skipped("policy_changed", "The policy no longer has this check.")
                    if orphan.exchange
                    else Finding.skipped("text_not_recorded", "Its text was lost in a restart.")
                )
                if orphan.slot.startswith(BY_HAND):
                    finding = Finding.failed("interrupted", "A restart ended it. Start it again.")
                finding.check = orphan.check
                self._recorder.add_finding(
                    orphan.outline.id, orphan.slot, finding, {}, was_pending=True
                )
                self._conclude(orphan.outline, finding, {}, orphan.occasion, traced=False)
            await asyncio.sleep(_LEASE_ROUND_SECONDS)


def _as_screened(exchange: Exchange) -> Exchange:
    """With its trace redacted whole, since a check cuts it into steps that no rule would match.

    The answer stays as it is: two different answers, both redacted, would look the same.
    """
    if not (exchange.terms.screenings and exchange.attempts):
        return exchange
    reply, terms = exchange.attempt.reply, exchange.terms

    def as_input(trace: str) -> object:
        try:
            return terms.admit(trace, Decisions())
        except Refusal:
            return terms.scrub(trace)

    choices = [msgspec.structs.replace(c, reasoning=as_input(c.reasoning)) for c in reply.choices]
    attempts = exchange.attempts[:]
    received = Reply(choices, reply.usage, reply.clipped)
    attempts[exchange.delivered_attempt] = replace(exchange.attempt, received=received)
    return replace(exchange, attempts=attempts)
