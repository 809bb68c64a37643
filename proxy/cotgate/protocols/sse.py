"""Server-sent events, split without losing a byte."""

import re

from cotgate.errors import GatewayError
from cotgate.text.jsontext import Json, dumps

KEEP_ALIVE = b": keep-alive\n\n"
_BLANK_LINE = re.compile(rb"(?>\r\n|\n|\r)(?>\r\n|\n|\r)")
_BOM = b"\xef\xbb\xbf"


class SseSplitter:
    """Cuts a byte stream into events, each with its closing blank line, in linear time."""

    __slots__ = ("_buffer", "_limit")

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._buffer = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        buffer = self._buffer
        size = len(chunk)
        # Nearly every read is exactly one event. (13 is a carriage return.)
        whole = not buffer and 0 <= chunk.find(b"\n\n") == size - 2 and 13 not in chunk
        if whole and size <= self._limit:
            return [chunk]
        resume = max(0, len(buffer) - 3)
        buffer += chunk
        events, start = [], 0
        for match in _BLANK_LINE.finditer(buffer, resume):
            if match.end() == len(buffer) and match[0] == b"\r\n\r":
                break  # Its line feed is still on the way.
            events.append(bytes(buffer[start : match.end()]))
            start = match.end()
        del buffer[:start]
        if max(map(len, [buffer, *events])) > self._limit:
            message = f"The upstream sent an event over {self._limit} bytes (limits.sse_event)."
            raise GatewayError(502, "upstream_event_too_large", message)
        return events

    def rest(self) -> bytes:
        """What the stream ended with after its last whole event."""
        return bytes(self._buffer)


def event_data(event: bytes) -> bytes | None:
    """The payload of an event; None for a comment."""
    if event.startswith(b"data: ") and event.find(b"\n") == len(event) - 2 and 13 not in event:
        return event[6:-2]
    lines = event.removeprefix(_BOM).splitlines()
    data = [line[5:].removeprefix(b" ") for line in lines if line.startswith(b"data:")]
    return b"\n".join(data) if data else None


def named_event(data: Json) -> bytes:
    """An event named by its own `type`."""
    return (
        b"event: " + "".join(str(data["type"]).split()).encode() + b"\n" + data_event(dumps(data))
    )


def data_event(payload: bytes) -> bytes:
    return b"data: " + payload + b"\n\n"
