"""A real HTTP server on loopback that answers as a test tells it to."""

import asyncio
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from aiohttp import web

from cotgate.testing.bodies import DONE, chunk, completion
from cotgate.text.jsontext import Json, loads_object, object_at
from cotgate.text.tokens import estimate_tokens

Piece = bytes | float | asyncio.Event


@dataclass
class Received:
    """A request that reached a `ScriptedUpstream`.

    `raw` is its body, and `body` the same as JSON, or empty if it is not an object. `bytes_sent`
    counts the reply so far. The event `left` is set if the gateway hung up before the reply's end.
    """

    method: str
    path: str
    headers: Mapping[str, str]
    raw: bytes
    body: Json
    bytes_sent: int = 0
    left: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass
class Script:
    """A reply for a `ScriptedUpstream` to send, byte for byte.

    Among `pieces`, bytes are written, a number is a pause in seconds, and an `asyncio.Event` is
    waited for. The headers leave with the first bytes. With `cut`, the connection is dropped after
    the last piece.
    """

    pieces: Iterable[Piece]
    status: int = 200
    content_type: str = "text/event-stream"
    headers: dict[str, str] = field(default_factory=dict)
    cut: bool = False

    @classmethod
    def json(cls, body: bytes | Json, status: int = 200, **headers: str) -> Self:
        """A JSON response in one piece. In header names, _ stands for -."""
        raw = body if isinstance(body, bytes) else json.dumps(body).encode()
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return cls([raw], status, "application/json", named)

    @classmethod
    def saying(
        cls, request: Json, text: str | Sequence[str], reasoning: str = "", finish: str = "stop"
    ) -> Self:
        """An ordinary reply to `request`, streamed if it asks for that, a chunk for each piece."""
        pieces = [text] if isinstance(text, str) else text
        prompt = estimate_tokens(json.dumps(request.get("messages")))
        output = estimate_tokens(reasoning + "".join(pieces))
        counts = {"prompt_tokens": prompt, "completion_tokens": output}
        usage = counts | {"total_tokens": prompt + output}
        thought = {"reasoning_content": reasoning} if reasoning else {}
        if not request.get("stream"):
            message = {"content": "".join(pieces), **thought}
            return cls.json(completion(message, finish, usage=usage))
        frames = [chunk({"role": "assistant", **thought})]
        frames += [chunk({"content": piece}) for piece in pieces] + [chunk({}, finish)]
        if object_at(request, "stream_options").get("include_usage"):
            frames.append(chunk(None, usage=usage))
        return cls([*frames, DONE])


Answer = Script | str


class ScriptedUpstream:
    """A model server on a loopback port that answers as the test says. Use `async with`.

    `answer` is a `Script`, a text for the model to say, or a function from a request's body to
    either; it may be replaced at any time. `url` is the base URL, with /v1, and `requests` has a
    `Received` for each request so far.
    """

    def __init__(self, answer: Answer | Callable[[Json], Answer] = "Hello.") -> None:
        self.answer = answer
        self.requests: list[Received] = []
        self.url = ""
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.1)

    async def __aenter__(self) -> Self:
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"
        return self

    async def __aexit__(self, *_error: object) -> None:
        await self._runner.cleanup()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        raw = await request.content.read()
        body = loads_object(raw) or {}
        received = Received(request.method, request.raw_path, request.headers, raw, body)
        self.requests.append(received)
        answer = self.answer(body) if callable(self.answer) else self.answer
        script = Script.saying(body, answer) if isinstance(answer, str) else answer
        headers = {"Content-Type": script.content_type, **script.headers}
        response = web.StreamResponse(status=script.status, headers=headers)
        try:
            await _play(script, request, response, received)
        except (asyncio.CancelledError, ConnectionError):
            received.left.set()
            raise asyncio.CancelledError from None
        return response


async def _play(
    script: Script, request: web.BaseRequest, response: web.StreamResponse, received: Received
) -> None:
    for piece in script.pieces:
        if isinstance(piece, bytes):
            await response.prepare(request)
            await response.write(piece)
            received.bytes_sent += len(piece)
        else:
            await (piece.wait() if isinstance(piece, asyncio.Event) else asyncio.sleep(piece))
    if script.cut and request.transport:
        request.transport.close()
