"""One call to an upstream, as a stream of events."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable
from typing import Any

from cotgate.access.meter import Meter
from cotgate.background import EVENTS_A_TURN, off_loop_if_large
from cotgate.config.profiles import FAILED_FINISH_REASONS
from cotgate.config.schema import Limits
from cotgate.core.events import Event, Events, Finish, Frame
from cotgate.core.exchange import Attempt
from cotgate.core.flow import FlowState
from cotgate.core.reply import ReplyBuilder
from cotgate.core.request import Protocol, Request
from cotgate.errors import GatewayError, Headers, UpstreamError
from cotgate.protocols.chat.chunk_template import ChunkTemplate
from cotgate.protocols.chat.decode import ChatDecoder
from cotgate.protocols.chat.usage import read_usage
from cotgate.protocols.codecs import CODECS
from cotgate.protocols.sse import SseSplitter, data_event, event_data
from cotgate.text.jsontext import Json, dumps, loads_object, object_at, objects_in
from cotgate.upstreams.charges import Charge, cost_of
from cotgate.upstreams.foreign import ForeignFrames
from cotgate.upstreams.http import CREDENTIAL_HEADERS, TRANSPORT_ERRORS, Answer, returned_headers
from cotgate.upstreams.litellm import Provider
from cotgate.upstreams.outgoing import (
    choose_protocol,
    for_chat_server,
    with_chat_messages,
    without_foreign_traces,
)
from cotgate.upstreams.routing import Target

_DRAIN_SECONDS = 0.25
_USAGE_CHUNK_FIELDS = frozenset(
    "id object created model choices usage system_fingerprint service_tier obfuscation provider "
    "timings".split()
)


class UpstreamCall:
    """Adds an attempt to the flow's exchange, and fills it in as `events` is read."""

    def __init__(
        self, target: Target, limits: Limits, flow: FlowState, request: Request, meter: Meter | None
    ) -> None:
        self._target = target
        self._limits = limits
        self._http = flow.http
        self._exchange = flow.exchange
        self._protocol: Protocol = "chat"
        self._foreign: ForeignFrames | None = None
        self._index = len(flow.exchange.attempts)
        self._added_usage = False
        self._begun = self._done = False
        self._failure: GatewayError | None = None
        self._builder = ReplyBuilder(limits.held_text, target.reasoning)
        sent = request if request.model == target.name else request.replace(model=target.name)
        self.attempt = Attempt(
            request.model, target.upstream.name, target.reasoning, sent, self._builder
        )
        self.attempt.withheld, self.attempt.provider = flow.http.withheld, target.upstream.provider
        flow.exchange.attempts.append(self.attempt)
        self._charge = Charge(meter, self.attempt, target) if meter else None

    async def events(self) -> Events:
        response, charge, finished, again = None, self._charge, False, False
        streaming = self._http.streaming
        try:
            self._protocol = choose_protocol(self.attempt.request, self._target)
            if charge:
                await charge.set_aside(self._protocol, size=self._exchange.request.size)
            response = await self._open()
            streamed = self._accept(response)
            summarised = not self._target.upstream.profile.raw_trace
            in_chunks = streamed or self._foreign is not None
            decoder = ChatDecoder(self._target.reasoning, streamed=in_chunks, summarised=summarised)
            decoder.reads_refusals = self._exchange.protocol != "chat"
            if not streamed:
                events, finished = self._read_body(await self._read_all(response), decoder), True
                for event in events:
                    yield event
                return
            splitter = SseSplitter(self._limits.sse_event)
            read, add = response.content.readany, self._builder.add
            pass_on = None if self._foreign else self._http.pass_on
            template = pass_on and ChunkTemplate(add, pass_on, self._limits.sse_event)
            if charge and template:
                charge.gather = template.gather
            chunk = b""
            while not self._done:
                piece, decoder.plain_piece = decoder.plain_piece, None
                try:
                    if template and piece and piece.source and piece.source.raw is chunk:
                        chunk = await template.follow(chunk, piece, read)
                    else:
                        chunk = await read()
                except TRANSPORT_ERRORS as error:
                    self._failure, self._done = self._target.upstream.failure(error), True
                    break
                if not chunk and response.content.at_eof():
                    break
                if self.attempt.first_chunk is None:
                    self.attempt.first_chunk = time.time()
                for number, raw in enumerate(splitter.feed(chunk), 1):
                    if number % EVENTS_A_TURN == 0:
                        await asyncio.sleep(0)
                    for event in self._read_frame(raw, decoder):
                        add(event)
                        yield event
            for event in self._read_rest(splitter.rest(), decoder) + decoder.flush():
                add(event)
                yield event
            self._require_normal_ending(decoder)
            finished = True
            await _drain(response)
        except GatewayError as error:
            again = not self._begun and charge is not None and charge.may_have_caused(error)
            if not again:
                self.attempt.error = error.code
                raise
        except asyncio.CancelledError:
            self.attempt.answered = True  # The server has the prompt, whoever has left.
            raise
        finally:
            if response is not None:
                response.release()
            if not again:
                self.attempt.cost = cost_of(self.attempt, finished=finished)
                if charge:
                    charge.settle(self.attempt.cost)
        if again:
            # The limit that a budget added may be what it refused. The client must not pay for it.
            self._failure, self._done, self.attempt.answered = None, False, False
            self._http.streaming, self._http.reply_headers = streaming, []
            async with contextlib.aclosing(self.events()) as rest:
                async for event in rest:
                    yield event

    async def _open(self) -> Answer:
        upstream, request, protocol = self._target.upstream, self.attempt.request, self._protocol
        size = self._exchange.request.size
        if reader := CODECS[protocol].reader:
            native = protocol == self._exchange.protocol
            self._foreign = ForeignFrames(reader(), self._exchange, native=native)
            body = await off_loop_if_large(size, self._written, request)
            return await self._unless_error(await self._post(body))
        if request.original:
            request = await off_loop_if_large(
                size, for_chat_server, request, request.original, self._target
            )
        elif self._http.protocol != "chat":  # A side call, which repeats that client's messages.
            request = await off_loop_if_large(size, with_chat_messages, request, self._target)
        options = request.body.get("stream_options") or {} if request.stream else None
        if upstream.asks_for_usage and type(options) is dict and not options.get("include_usage"):
            asking = request.replace(stream_options=options | {"include_usage": True})
            response = await self._post(asking.raw)
            if response.status not in (400, 422) or isinstance(upstream, Provider):
                self._added_usage = True
                return await self._unless_error(response)
            # The field we added may be what it dislikes, and the client must not pay for that.
            response.release()
            response = await self._post(request.raw)
            upstream.asks_for_usage &= response.status >= 400
        else:
            response = await self._post(request.raw)
        return response if response.status == 200 else await self._unless_error(response)

    def _written(self, request: Request) -> bytes:
        return CODECS[self._protocol].write(without_foreign_traces(request, self._target))

    def _post(self, body: bytes) -> Awaitable[Answer]:
        upstream, protocol = self._target.upstream, self._protocol
        query, headers = self._http.query, self._http.request_headers
        if self._http.meant_for is not None and upstream.server not in self._http.meant_for:
            # A fallback or a judge may be at another provider, which must not learn the key.
            headers = [header for header in headers if header[0] not in CREDENTIAL_HEADERS]
        if protocol != self._http.protocol:
            query, headers = "", upstream.translated(headers, protocol)
        silence = self._target.settings.timeout
        return upstream.post(CODECS[protocol].path, query, headers, body, silence)

    async def _unless_error(self, response: Answer) -> Answer:
        if response.status < 300:
            return response
        try:
            body = await self._read_all(response)
        finally:
            response.release()
        message = _error_message(loads_object(body) or {}) or body[:300].decode(errors="replace")
        headers = returned_headers(response)
        raise UpstreamError(response.status, message, body, headers, self._protocol, framed=False)

    def _accept(self, response: Answer) -> bool:
        """Take over the reply's head, and say whether its body is a stream."""
        http, asked = self._http, self.attempt.request.stream
        kind = response.headers.get("Content-Type", "").lower()
        streamed = "event-stream" in kind or (asked and "json" not in kind and "html" not in kind)
        http.status, http.reply_headers = response.status, returned_headers(response)
        translated = self._protocol != self._exchange.protocol
        if streamed != asked and not translated:
            http.streaming = streamed  # The client sees what it would have seen without us.
        elif streamed != http.streaming or translated:
            http.reply_headers = _without_content_type(http.reply_headers)
        self.attempt.answered = True
        return streamed

    async def _read_all(self, response: Answer) -> bytes:
        chunks, size, content = [], 0, response.content
        try:
            while not content.at_eof():
                chunks.append(await content.readany())
                size += len(chunks[-1])
                if size > self._limits.reply_body:
                    limit = f"{self._limits.reply_body} bytes (limits.reply_body)"
                    message = f"The upstream's reply is over {limit}."
                    raise GatewayError(502, "upstream_reply_too_large", message)
        except TRANSPORT_ERRORS as error:
            raise self._target.upstream.failure(error) from error
        return b"".join(chunks)

    def _read_body(self, body: bytes, decoder: ChatDecoder) -> list[Event]:
        data = loads_object(body)
        if data is None:
            name = self._target.upstream.name
            message = f'The upstream "{name}" did not answer with a JSON object. Check its url.'
            raise GatewayError(502, "upstream_invalid_reply", message)
        if data.get("error") and not data.get("choices"):
            raise self._own_error(data, body, framed=False)
        self._identify(data)
        if foreign := self._foreign:
            foreign.whole, frames = body, foreign.reader.frames_of(data)
            events = [
                e for frame in frames for e in self._read_foreign(foreign, b"", frame, decoder)
            ]
            events += decoder.flush()
            self._require_normal_ending(decoder)
        else:
            events = decoder.feed(Frame(body, False, self._index), data)
        for event in events:
            self._builder.add(event)
            if type(event) is Finish and event.reason in FAILED_FINISH_REASONS:
                self.attempt.error = "upstream_error"
        return events

    def _read_frame(self, raw: bytes, decoder: ChatDecoder) -> list[Event]:
        if self._done:
            return []
        payload = event_data(raw)
        data = loads_object(payload) if payload and payload[0] != ord("[") else None
        if self._foreign:
            return self._read_foreign(self._foreign, raw, data or {}, decoder)
        if data is None:
            if payload and payload.strip() == b"[DONE]":
                self._http.ending, self._done = raw, True
                return []
            return decoder.feed(Frame(raw, True, self._index), {})
        if self.attempt.response_id is None:
            self._identify(data)
        if data.get("error") or data.get("object") == "error":
            self._failure, self._done = self._own_error(data, raw, framed=True), True
            return []
        if "x_groq" in data and (problem := object_at(data, "x_groq").get("error")):
            self._failure = GatewayError(502, "upstream_error", f"The upstream failed: {problem}")
            self._done = True
            return []
        self._begun = True
        if self._added_usage and data.get("usage") and _says_nothing(data):
            return self._keep_usage(decoder, data)
        return decoder.feed(Frame(raw, True, self._index), data)

    def _read_foreign(
        self, foreign: ForeignFrames, raw: bytes, data: Json, decoder: ChatDecoder
    ) -> list[Event]:
        reader = foreign.reader
        if problem := reader.error_in(data):
            self._failure, self._done = self._own_error({"error": problem}, raw, framed=True), True
            return []
        self._begun |= bool(data)
        events = [event for pair in foreign.read(raw, data) for event in decoder.feed(*pair)]
        self._identify(reader.identity)
        self._builder.usage, self._done = read_usage({"usage": reader.usage}), reader.done
        return events

    def _own_error(self, data: Json, raw: bytes, *, framed: bool) -> UpstreamError:
        """An error that the upstream sent under HTTP 200."""
        http, message = self._http, _error_message(data) or "The upstream reported an error."
        return UpstreamError(
            http.status, message, raw, http.reply_headers, self._protocol, framed=framed
        )

    def _keep_usage(self, decoder: ChatDecoder, data: Json) -> list[Event]:
        """The client did not ask for this chunk: it gets it only for any fields we don't know."""
        self._builder.usage = read_usage(data)
        if all(name in _USAGE_CHUNK_FIELDS or not value for name, value in data.items()):
            return []
        del data["usage"]
        # Apps that never asked for usage read `choices[0]` of every chunk.
        data["choices"] = data.get("choices") or [{"index": 0, "delta": {}, "finish_reason": None}]
        return decoder.feed(Frame(data_event(dumps(data)), True, self._index), data)

    def _read_rest(self, rest: bytes, decoder: ChatDecoder) -> list[Event]:
        """Some servers leave out [DONE] or the final blank line; half a frame, though, is a cut."""
        if self._done:
            return []
        self._http.ending = b""
        payload = event_data(rest)
        if payload is None:
            return []
        if payload.strip() == b"[DONE]" or loads_object(payload) is not None:
            return self._read_frame(rest.rstrip(b"\r\n") + b"\n\n", decoder)
        self._failure = self._cut("in the middle of an event")
        return []

    def _identify(self, data: Json) -> None:
        for name in ("id", "model"):
            if type(data.get(name)) is str and data[name]:
                setattr(self.attempt, f"response_{name}", data[name])

    def _require_normal_ending(self, decoder: ChatDecoder) -> None:
        if self._failure:
            raise self._failure
        if not decoder.finished:
            raise self._cut("without a finish reason")
        if failed := FAILED_FINISH_REASONS.intersection(self._builder.finish_reasons):
            message = f'The upstream gave up, with the finish reason "{min(failed)}".'
            raise GatewayError(502, "upstream_error", message)

    def _cut(self, how: str) -> GatewayError:
        message = f'The stream from the upstream "{self._target.upstream.name}" ended {how}.'
        return GatewayError(502, "upstream_cut", message)


async def _drain(response: Answer) -> None:
    """Wait briefly for the end of the body after [DONE], so that the connection can be reused."""
    if not response.content.is_eof():
        with contextlib.suppress(*TRANSPORT_ERRORS):
            async with asyncio.timeout(_DRAIN_SECONDS):
                await response.content.wait_eof()


def _says_nothing(data: Json) -> bool:
    return not any(
        choice.get("finish_reason")
        or any(v for k, v in object_at(choice, "delta").items() if k != "role")
        for choice in objects_in(data.get("choices"))
    )


def _without_content_type(headers: Headers) -> Headers:
    return [header for header in headers if header[0] != b"content-type"]


def _error_message(data: Json) -> str:
    found: Any = object_at(data, "error").get("message") or data.get("error")
    return str(found or data.get("message") or data.get("detail") or "")
