"""Waiting for another process to get somewhere."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable


async def eventually(
    holds: Callable[[], bool | Awaitable[bool]], seconds: float, every: float = 0.1
) -> bool:
    """False if it still does not hold after `seconds`."""
    deadline = time.monotonic() + seconds
    while True:
        found = holds()
        if await found if inspect.isawaitable(found) else found:
            return True
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(every)
