"""Running any query on a pool of threads, so that the event loop never waits for the store."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import sqlalchemy as sa

from cotgate.background import within
from cotgate.errors import GatewayError
from cotgate.store.database import cause_of
from cotgate.store.writer import PATIENCE_SECONDS, Writer

Result = TypeVar("Result")
_THREADS = 8
_RETRY_AFTER_SECONDS = 2


class Reader:
    """It has threads of its own, so that a store that hangs holds up nothing else."""

    def __init__(self, engine: sa.Engine, writer: Writer) -> None:
        self._engine = engine
        self._writer = writer
        self._threads = ThreadPoolExecutor(_THREADS, thread_name_prefix="cotgate-read")
        self._failed = float("-inf")
        self._hangs = False

    async def read(self, query: Callable[[sa.Connection], Result]) -> Result:
        """The store by then holds all that this process has recorded. May raise 503."""
        if self._hangs:  # Else readers would pile up, and take the places of live requests.
            raise _unavailable()
        await self._writer.flush()
        return await self._run(query)

    async def read_if_available(
        self, query: Callable[[sa.Connection], Result], *, latest: bool = True
    ) -> Result | None:
        """For what must go on without the store. `latest` waits for this process's records."""
        if time.monotonic() < self._failed + _RETRY_AFTER_SECONDS or (latest and self._hangs):
            return None
        if latest and not self._writer.unavailable:
            await self._writer.flush()
        try:
            return await within(PATIENCE_SECONDS, self._run(query))
        except (GatewayError, TimeoutError) as error:
            self._failed, self._hangs = time.monotonic(), isinstance(error, TimeoutError)
            if self._hangs:
                self._writer.note("store_errors", f"no answer in {PATIENCE_SECONDS} s")
            return None

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def _run(self, query: Callable[[sa.Connection], Result]) -> Result:
        def run() -> Result:
            with self._engine.connect() as connection:
                result = query(connection)
            self._hangs = False
            return result

        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, run)
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            self._writer.note("store_errors", cause_of(error))
            raise _unavailable() from error


def _unavailable() -> GatewayError:
    return GatewayError(503, "store_unavailable", "The store can't be read; see the gateway's log.")
