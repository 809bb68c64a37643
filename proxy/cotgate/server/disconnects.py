"""Noticing that a client has left, from the first moment and also before a plain reply."""

import asyncio
from types import TracebackType

from starlette.types import Scope

from cotgate.errors import GatewayError
from cotgate.server.connection import connection_of


class ClientLeft(GatewayError):
    def __init__(self) -> None:
        super().__init__(499, "client_disconnected", "The client left before the reply ended.")


class DisconnectWatcher:
    """Within this context, a client that leaves cancels the work and raises ClientLeft."""

    __slots__ = ("_connection", "_left", "_task")

    def __init__(self, scope: Scope) -> None:
        self._left = False
        self._task = asyncio.current_task()
        self._connection = connection_of(scope)

    async def __aenter__(self) -> None:
        if self._connection.lost:
            raise ClientLeft
        self._connection.on_lost = self._leave
        self._connection.flow.resume_reading()  # A large body pauses it.

    async def __aexit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        if self._connection.on_lost == self._leave:
            self._connection.on_lost = None
        cancelled_by_us_alone = self._left and self._task and self._task.uncancel() == 0
        if cancelled_by_us_alone and kind is asyncio.CancelledError:
            raise ClientLeft from None

    def _leave(self) -> None:
        self._left = True
        if self._task:
            self._task.cancel()
