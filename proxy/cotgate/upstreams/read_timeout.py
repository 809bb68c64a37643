"""Failing a reply that has stopped, whatever its server sends to keep the connection open."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

import aiohttp

from cotgate.text.jsontext import Json, loads_object, object_at, objects_in

_LOOKS = 8
_LONGEST_KEEP_ALIVE = 1024
_DATA = b"data:"
_OTHER_FIELDS = (b":", b"event:", b"id:", b"retry:")
_IDLE_EVENTS = ("ping", "keepalive", "keep_alive", "keep-alive", "heartbeat")
_PROGRESS_OF_A_CHUNK = ("usage", "prompt_progress", "error")


class WatchedBody:
    """A response's body, whose reads raise TimeoutError once the reply has stood still.

    It looks a few times in each `timeout`, where aiohttp would set a timer for every chunk. Only
    the first chunks after a look are examined.
    """

    def __init__(
        self, body: aiohttp.StreamReader, connection: aiohttp.connector.Connection, timeout: float
    ) -> None:
        self._body = body
        self._timeout = timeout
        self._line = b""
        self._moved = self._waiting = self._was_read = False
        self._silent_looks = 0
        self._timer = asyncio.get_running_loop().call_later(timeout / _LOOKS, self._look)
        connection.add_callback(self._stop)

    async def readany(self) -> bytes:
        self._waiting = self._was_read = True
        chunk = await self._body.readany()
        self._waiting = False
        if self._moved and chunk.endswith(b"\n"):
            self._line = b""
        else:
            self._examine(chunk)
        return chunk

    async def iter_any(self) -> AsyncIterator[bytes]:
        while not self._body.at_eof():
            if chunk := await self.readany():
                yield chunk

    async def read(self) -> bytes:
        return b"".join([chunk async for chunk in self.iter_any()])

    def __getattr__(self, name: str) -> Any:
        return getattr(self._body, name)

    def _examine(self, chunk: bytes) -> None:
        lines, _, begun = (self._line + chunk).replace(b"\r", b"\n").rpartition(b"\n")
        self._line = begun[: _LONGEST_KEEP_ALIVE + 1]
        if not self._moved and chunk.strip():
            self._moved = _begins_content(begun) or any(map(_is_content, lines.split(b"\n")))

    def _look(self) -> None:
        # A body that nobody reads is waiting for a slow client, not for its server.
        silent = not self._moved and (self._waiting or self._was_read)
        self._silent_looks = self._silent_looks + 1 if silent else 0
        self._moved = self._was_read = False
        if self._silent_looks == _LOOKS:
            self._body.set_exception(TimeoutError(self._timeout))
        else:
            self._timer = asyncio.get_running_loop().call_later(self._timeout / _LOOKS, self._look)

    def _stop(self) -> None:
        self._timer.cancel()


def only_keeps_alive(event: Json) -> bool:
    """Whether it is a ping, or a chat chunk with nothing in it."""
    if "choices" not in event:
        return not event or event.get("type") in _IDLE_EVENTS
    return not any(map(event.get, _PROGRESS_OF_A_CHUNK)) and not any(
        any(value for name, value in choice.items() if name not in ("index", "delta"))
        or any(value for name, value in object_at(choice, "delta").items() if name != "role")
        for choice in objects_in(event["choices"])
    )


def _is_content(line: bytes) -> bool:
    if not line.startswith(_DATA):
        return bool(line.strip()) and not line.startswith(_OTHER_FIELDS)
    if len(line) > _LONGEST_KEEP_ALIVE:
        return True
    payload = line.removeprefix(_DATA).strip()
    if (event := loads_object(payload)) is not None:
        return not only_keeps_alive(event)
    return payload.decode(errors="replace").strip('"[]').lower() not in ("", *_IDLE_EVENTS)


def _begins_content(begun: bytes) -> bool:
    """Of a line that has not ended: a plain reply may be one long line."""
    if any(field.startswith(begun) for field in (_DATA, *_OTHER_FIELDS)):
        return False
    may_be_a_ping = begun.startswith(_DATA) and len(begun) <= _LONGEST_KEEP_ALIVE
    return not may_be_a_ping and _is_content(begun)
