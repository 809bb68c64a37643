"""Three things that ASGI makes costly, done on uvicorn's connection itself.

They are noticing that a client has left, sending a head with its body, and writing a chunk. This
uses uvicorn's private parts, so pyproject.toml allows only the release that it was tested with.
"""

import asyncio
from collections.abc import Callable
from typing import Any

from starlette.types import Scope
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_KEY = "cotgate.connection"


class Connection(HttpToolsProtocol):
    """`on_lost` is called when it is lost. Asking ASGI for that takes a task for every request."""

    def __init__(self, *arguments: Any, **named: Any) -> None:
        super().__init__(*arguments, **named)
        self.app_state = {**self.app_state, _KEY: self}
        self.on_lost: Callable[[], None] | None = None
        self.lost = False

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.lost, self.app_state = True, {}
        if self.on_lost:
            self.on_lost()

    def join_head_and_body(self, scope: Scope) -> None:
        """Send the response's head with its first bytes, in one system call and one packet."""
        cycle: Any = self.cycle
        if cycle.scope is scope:  # Else the client has sent a further request already.
            cycle.transport = _HeadHolder(cycle, cycle.transport)

    def chunk_writer(self, scope: Scope) -> Callable[[bytes], bool]:
        """It sends more of a body that has begun, or returns False where `send` is needed."""
        cycle: Any = self.cycle
        flow, ours = self.flow, cycle.scope is scope

        def write(data: bytes) -> bool:
            if not (ours and cycle.chunked_encoding) or flow.write_paused or self.lost:
                return False
            cycle.transport.write(b"%x\r\n%b\r\n" % (len(data), data))
            return True

        return write


class _HeadHolder:
    def __init__(self, cycle: Any, transport: asyncio.Transport) -> None:
        self._cycle = cycle
        self._transport = transport
        self._head = b""

    def write(self, data: bytes) -> None:
        if self._head:
            self._cycle.transport = self._transport
            self._transport.write(self._head + data)
        self._head = data

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


def connection_of(scope: Scope) -> Connection:
    connection: Connection = scope["state"][_KEY]
    return connection
