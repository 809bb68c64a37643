"""Telling an upstream that is down from a call that it can't answer, and waiting for the former."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Literal

from cotgate.errors import GatewayError
from cotgate.upstreams.failover import LONGEST_WAIT, is_transient, retry_after

_SHORTEST_WAIT = 0.5
# A server may be "busy" for ever to a call that is larger than its rate limit.
_BUSY_SECONDS = 300
# The call itself may be what brings the server down.
_MOST_RECOVERIES = 3


class Outage:
    """The failures of one call. `answers` tries the model with the smallest of requests."""

    def __init__(self, until: float, answers: Callable[[], Awaitable[bool]]) -> None:
        self._until = until
        self._answers = answers
        self._began: float | None = None
        self._was_up = False
        self._recoveries = 0

    async def wait(self, error: GatewayError) -> Literal["was_down", "is_up", "give_up"]:
        """Returns when the call is worth another try, or is not."""
        if not is_transient(error) or time.time() >= self._until:
            return "give_up"
        began = self._began = self._began or time.time()
        busy = error.status in (429, 503, 529) or error.code == "upstream_unreachable"
        if busy and time.time() - began < _BUSY_SECONDS:
            await _pause(began, min(retry_after(error), _BUSY_SECONDS))
            return "was_down"
        if await self._answers():
            # It may have come back just now, so the call is blamed only if it fails once more.
            blamed, self._was_up = self._was_up, True
            return "give_up" if blamed else "is_up"
        self._was_up, self._recoveries = False, self._recoveries + 1
        while self._recoveries <= _MOST_RECOVERIES and time.time() < self._until:
            await _pause(began)
            if await self._answers():
                return "was_down"
        return "give_up"


async def _pause(began: float, at_least: float = 0) -> None:
    """A quarter of the outage so far, so a short one delays little and a long one costs little."""
    quarter = (time.time() - began) / 4
    await asyncio.sleep(max(at_least, _SHORTEST_WAIT, min(quarter, LONGEST_WAIT)))
