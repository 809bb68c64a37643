"""Leaving the event loop to other requests while one reply is read."""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")
# Even if each of these characters ends a sentence, they are read in a few milliseconds.
_INLINE_CHARACTERS = 200
_SLICE_SECONDS = 0.001
# Most rounds follow a wait for the upstream, and would only pay for yielding again.
_LEAST_ROUNDS = 8


async def off_loop_if_long(size: int, read: Callable[[], Result]) -> Result:
    return await asyncio.to_thread(read) if size > _INLINE_CHARACTERS else read()


class TimeSlice:
    """Lets other tasks run during a loop whose awaits may all return at once."""

    def __init__(self) -> None:
        self._rounds = 0
        self._ends = time.monotonic() + _SLICE_SECONDS

    async def yield_if_spent(self) -> None:
        self._rounds += 1
        if self._rounds >= _LEAST_ROUNDS and time.monotonic() > self._ends:
            await asyncio.sleep(0)
            self._rounds, self._ends = 0, time.monotonic() + _SLICE_SECONDS
