"""Chat completion frames and bodies, for scripts."""

import json
from typing import Any

from cotgate.text.jsontext import Json

DONE = b"data: [DONE]\n\n"
"""The event that ends a chat completion stream."""
_ENVELOPE = {"id": "chatcmpl-scripted", "created": 1, "model": "scripted"}


def chunk(delta: Json | None, finish: str | None = None, index: int = 0, **fields: Any) -> bytes:
    """One SSE event, with no choice if `delta` is None. `fields` go at its top level.

    It has spaces after its commas, which the gateway never writes, so re-encoding shows.
    """
    choices = [] if delta is None else [{"index": index, "delta": delta, "finish_reason": finish}]
    data = _ENVELOPE | {"object": "chat.completion.chunk", "choices": choices} | fields
    return b"data: " + json.dumps(data).encode() + b"\n\n"


def completion(message: Json, finish: str = "stop", **fields: Any) -> bytes:
    """The body of a reply that is not streamed, with the assistant's `message` as its choice.

    `finish` is the finish reason, and `fields`, such as `usage`, go at the top level.
    """
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
    data = _ENVELOPE | {"object": "chat.completion", "choices": [choice]} | fields
    return json.dumps(data).encode()
