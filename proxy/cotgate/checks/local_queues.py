"""The background checks that wait in a gateway: a queue for each check and upstream."""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextvars import Context
from dataclasses import dataclass, field

from cotgate.checks.runner import Job
from cotgate.config.schema import ChecksConfig

_MAX_QUEUED_BYTES = 256 * 1024 * 1024


@dataclass
class _Queue:
    jobs: deque[Job] = field(default_factory=deque)
    size: int = 0
    running: int = 0


class LocalQueues:
    """Each runs `concurrency` checks at once, so one that waits for a server holds up no other."""

    def __init__(self, config: ChecksConfig, run: Callable[[Job], Awaitable[None]]) -> None:
        self._config = config
        self._run = run
        self._queues: dict[str, _Queue] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def __len__(self) -> int:
        return sum(len(queue.jobs) for queue in self._queues.values())

    def has_room_for(self, job: Job) -> bool:
        queue = self._queues.get(job.queue)
        return queue is None or not self._is_full(queue)

    def room(self) -> tuple[int, set[tuple[str, str]]]:
        """How many more fit in any queue that is not full, and the models and slots of the full."""
        longest, full = 0, set[tuple[str, str]]()
        for queue in self._queues.values():
            if self._is_full(queue):
                full |= {(job.selection.model or "", job.check.slot) for job in queue.jobs}
            else:
                longest = max(longest, len(queue.jobs))
        return self._config.queue - longest, full

    def add(self, job: Job) -> None:
        queue = self._queues.setdefault(job.queue, _Queue())
        queue.jobs.append(job)
        _count(queue, job, 1)
        if queue.running < self._config.concurrency:
            queue.running += 1
            # It outlives the request that starts it, and must not log or trace as part of that.
            task = asyncio.create_task(self._work(job.queue, queue), context=Context())
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    def _is_full(self, queue: _Queue) -> bool:
        """Each queue has an equal part of the memory, or one that is stuck would take it all."""
        part = _MAX_QUEUED_BYTES // len(self._queues)
        return len(queue.jobs) >= self._config.queue or queue.size >= part

    async def _work(self, name: str, queue: _Queue) -> None:
        try:
            while queue.jobs:
                job = queue.jobs.popleft()
                _count(queue, job, -1)
                await self._run(job)
        finally:
            queue.running -= 1
            if not (queue.running or queue.jobs):
                del self._queues[name]


def _count(queue: _Queue, job: Job, sign: int) -> None:
    queue.size += sign * len(job.exchange.request.raw)
    if job.check.balance:
        job.check.balance.waiting += sign
