"""Running checks: on demand, or in the background with nothing forgotten across a restart."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from dataclasses import dataclass

from cotgate.checks.finding import Finding
from cotgate.checks.side_calls import SideCallError, SideChannel, SideClient, StopCheck
from cotgate.pipeline.exchange import Exchange
from cotgate.pipeline.flow import Wire
from cotgate.pipeline.policy import ConfiguredCheck, Policies
from cotgate.store.recorder import Recorder
from cotgate.telemetry.tracing import Tracing
from cotgate.text.jsontext import dumps

log = logging.getLogger("cotgate")
_LEASE_ROUND_SECONDS = 2.0
_MAX_QUEUED_BYTES = 256 * 1024 * 1024


@dataclass
class Job:
    check: ConfiguredCheck
    exchange: Exchange
    wire: Wire | None

    @property
    def size(self) -> int:
        return len(self.exchange.request.raw)


class CheckRunner:
    def __init__(
        self, channel: SideChannel, policies: Policies, recorder: Recorder, tracing: Tracing
    ) -> None:
        self._channel = channel
        self._policies = policies
        self._recorder = recorder
        self._tracing = tracing
        self._queue: asyncio.Queue[Job] = asyncio.Queue(channel.config.checks.queue)
        self._queued_bytes = 0

    async def run(self, job: Job) -> Finding:
        """Always gives a finding: whatever goes wrong in the check is its `reason`."""
        check, exchange = job.check, job.exchange
        span = self._tracing.start_check(check.spec.name, exchange)
        model = exchange.attempt.model if exchange.attempts else exchange.request.model
        client = SideClient(self._channel, model, job.wire, span, check.purse)
        finding = Finding.failed("interrupted", "The check was stopped.")
        try:
            finding = await check.run(exchange, client)
            if finding.status == "done" and finding.label not in check.spec.labels:
                raise ValueError(f"the label {finding.label!r} is not one that the check declares")
            dumps(finding)  # One that can't be stored would stay pending for ever.
        except StopCheck as stop:
            finding = Finding.skipped(stop.reason, str(stop))
        except SideCallError as error:
            finding = Finding.failed("probe_failed", str(error))
        except Exception:
            log.exception('check "%s" failed on exchange %s', check.spec.name, exchange.id)
            finding = Finding.failed("check_error", "The check raised an error; see the log.")
        finally:
            client.release()
            span.end_check(check.spec.name, finding, exchange)
        finding.check, finding.calls, finding.usage = check.spec.name, client.calls, client.usage
        return finding

    def defer(self, job: Job) -> None:
        """Queue a check of an exchange that has been recorded."""
        self._record(job, Finding(status="pending"))
        self._enqueue(job)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Checks still open at the end stay pending in the store, for the next start."""
        workers = range(self._channel.config.checks.concurrency)
        tasks = [asyncio.create_task(self._work()) for _ in workers]
        tasks.append(asyncio.create_task(self._keep_leases()))
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _enqueue(self, job: Job) -> None:
        if self._queue.full() or self._queued_bytes + job.size > _MAX_QUEUED_BYTES:
            self._record(job, Finding.skipped("queue_full", "Too many checks were waiting."))
        else:
            self._queued_bytes += job.size
            self._queue.put_nowait(job)

    def _record(self, job: Job, finding: Finding) -> None:
        check = job.check
        finding.check = check.spec.name
        facts = check.spec.facts_in(finding.detail)
        self._recorder.add_finding(job.exchange.id, check.slot, finding, facts)

    async def _work(self) -> None:
        while True:
            job = await self._queue.get()
            self._queued_bytes -= job.size
            self._record(job, await self.run(job))

    async def _keep_leases(self) -> None:
        while True:
            room = self._queue.maxsize - self._queue.qsize()
            for orphan in await self._recorder.renew_and_adopt(room):
                check = self._policies.check_at(orphan.slot)
                if check and check.spec.name == orphan.check and orphan.exchange:
                    self._enqueue(Job(check, orphan.exchange, None))
                    continue
                finding = (
                    Finding.skipped("policy_changed", "The policy no longer has this check.")
                    if orphan.exchange
                    else Finding.skipped("text_not_recorded", "Its text was lost in a restart.")
                )
                finding.check = orphan.check
                self._recorder.add_finding(orphan.exchange_id, orphan.slot, finding, {})
            await asyncio.sleep(_LEASE_ROUND_SECONDS)
