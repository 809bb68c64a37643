"""A gateway's background checks: left to the workers, or run here, across restarts."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable

import sqlalchemy as sa

from cotgate.background import in_background
from cotgate.checks.finding import Finding
from cotgate.checks.runner import CheckRunner, Ending, Job
from cotgate.pipeline.flow import Wire
from cotgate.pipeline.redaction import masking, model_saw_redacted
from cotgate.store import leases
from cotgate.store.recorder import Recorder
from cotgate.telemetry.logs import current_exchange
from cotgate.upstreams.http import credential_in

# The start of the slot of a check that someone began in the console. It sorts after the others.
BY_HAND = "~console/"
_ROUND_SECONDS = 2.0
_MAX_QUEUED_BYTES = 256 * 1024 * 1024
Revive = Callable[[leases.Pending], Job | None]


class DeferredChecks:
    """`revive` gives the job for a check that another process left, if the config still has it."""

    def __init__(self, runner: CheckRunner, recorder: Recorder, revive: Revive) -> None:
        self._runner = runner
        self._recorder = recorder
        self._revive = revive
        self._config = recorder.config.checks
        self._queue: asyncio.Queue[Job] = asyncio.Queue(self._config.queue)
        self._queued_bytes = 0
        self._backlog = 0

    def add(self, job: Job) -> None:
        """Queue a check of an exchange that has been recorded."""
        exchange, for_workers = job.exchange, self._suits_workers(job)
        if (original := exchange.request.original) and original.gaps:
            message = f"The request has {original.gaps[0]}, which a probe could not repeat."
            self._runner.record(job, Finding.skipped("request_not_repeatable", message))
        elif for_workers and self._backlog >= self._config.backlog:
            self._runner.record(job, _shed())
        else:
            pending = Finding(status="pending", check=job.check.name)
            recorded = self._recorder.add_finding(
                exchange.id, job.check.slot, pending, {}, job.occasion, for_workers=for_workers
            )
            self._backlog += recorded
            if recorded and not for_workers:
                self._enqueue(job)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Checks still open at the end stay pending in the store, for the next gateway."""
        working = (self._work() for _ in range(self._config.concurrency))
        async with in_background(*working, self._keep_leases()):
            yield

    def _suits_workers(self, job: Job) -> bool:
        """A worker has only the stored record, and must reach the verdict that we would."""
        terms = job.exchange.terms
        config = terms.channel.config if terms.channel else self._recorder.config
        if self._config.run != "workers":
            return False
        if job.check.purse or job.check.slot.startswith(BY_HAND):
            return False
        if terms.meter and terms.meter.key.budget and config.redis is None:
            return False
        wire = job.wire or Wire()
        own_keys = all(upstream.api_key for upstream in config.upstreams.values())
        if wire.query or (credential_in(wire.request_headers) and not own_keys):
            return False
        return not model_saw_redacted(job.exchange, masking(job.exchange))

    def _enqueue(self, job: Job) -> None:
        size = len(job.exchange.request.raw)
        if self._queue.full() or self._queued_bytes + size > _MAX_QUEUED_BYTES:
            self._end(self._runner.ending(job, _shed()))
        else:
            self._queued_bytes += size
            self._queue.put_nowait(job)

    def _end(self, ending: Ending) -> None:
        self._recorder.end_later(ending.row, ending.finding)
        ending.tell()

    async def _work(self) -> None:
        while True:
            job = await self._queue.get()
            self._queued_bytes -= len(job.exchange.request.raw)
            self._end(self._runner.ending(job, await self._runner.run(job)))
            current_exchange.set(None)

    async def _keep_leases(self) -> None:
        owner, adopt_after = self._recorder.owner, 0.0

        def renew_and_adopt(connection: sa.Connection) -> tuple[int, list[leases.Pending]]:
            if not (count := leases.count_pending(connection)):
                return 0, []
            leases.renew(connection, owner, time.time() + leases.LEASE_SECONDS)
            room = self._queue.maxsize - self._queue.qsize() if time.time() > adopt_after else 0
            alone = self._config.run != "workers"
            return count, leases.adopt(connection, owner, room, queued_too=alone)

        while True:
            if found := await self._recorder.writer.transact(renew_and_adopt):
                self._backlog = found[0]
                for pending in found[1]:
                    self._resume(pending)
            else:
                # The others could not renew their leases either.
                adopt_after = time.time() + _ROUND_SECONDS + leases.LEASE_SECONDS
            await asyncio.sleep(_ROUND_SECONDS)

    def _resume(self, pending: leases.Pending) -> None:
        if pending.slot.startswith(BY_HAND):
            interrupted = Finding.failed("interrupted", "A restart ended it. Start it again.")
            self._end(self._runner.ending_unrun(pending, interrupted))
        elif job := self._revive(pending):
            self._enqueue(job)
        else:
            self._end(self._runner.ending_unrun(pending))


def _shed() -> Finding:
    return Finding.skipped("queue_full", "Too many checks were waiting.")
