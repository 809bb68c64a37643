"""Sending one request to an upstream, up to the head of its reply."""

from collections.abc import Awaitable
from typing import Any

from cotgate.background import off_loop_if_large
from cotgate.config.schema import Limits
from cotgate.core.flow import FlowState
from cotgate.core.request import Protocol, Request
from cotgate.errors import GatewayError, UpstreamError
from cotgate.protocols.codecs import CODECS
from cotgate.text.jsontext import Json, loads_object, object_at
from cotgate.upstreams.http import CREDENTIAL_HEADERS, TRANSPORT_ERRORS, Response, returned_headers
from cotgate.upstreams.litellm import LitellmUpstream
from cotgate.upstreams.outgoing import for_chat_server, without_other_models_traces
from cotgate.upstreams.routing import Target


class Sender:
    """`added_usage` says that the stream has a usage chunk that the client did not ask for."""

    def __init__(self, target: Target, limits: Limits, flow: FlowState, protocol: Protocol) -> None:
        self.added_usage = False
        self._target = target
        self._limits = limits
        self._http = flow.http
        self._exchange = flow.exchange
        self._protocol = protocol

    async def send(self, request: Request) -> Response:
        """Raises UpstreamError for an error status. The caller releases the response."""
        upstream = self._target.upstream
        size = self._exchange.request.size
        if self._protocol != "chat":
            body = await off_loop_if_large(size, self._written, request)
            return await self._unless_error(await self._post(body))
        if request.original:
            request = await off_loop_if_large(
                size, for_chat_server, request, request.original, self._target
            )
        options = request.body.get("stream_options") or {} if request.stream else None
        if upstream.asks_for_usage and type(options) is dict and not options.get("include_usage"):
            asking = request.replace(stream_options=options | {"include_usage": True})
            response = await self._post(asking.raw)
            if response.status not in (400, 422) or isinstance(upstream, LitellmUpstream):
                self.added_usage = True
                return await self._unless_error(response)
            # The field we added may be what it dislikes, and the client must not pay for that.
            response.release()
            response = await self._post(request.raw)
            upstream.asks_for_usage &= response.status >= 400
        else:
            response = await self._post(request.raw)
        return response if response.status == 200 else await self._unless_error(response)

    def _written(self, request: Request) -> bytes:
        return CODECS[self._protocol].write(without_other_models_traces(request, self._target))

    def _post(self, body: bytes) -> Awaitable[Response]:
        upstream, protocol = self._target.upstream, self._protocol
        query, headers = self._http.query, self._http.request_headers
        if self._http.meant_for is not None and upstream.server not in self._http.meant_for:
            # A fallback or a judge may be at another provider, which must not learn the key.
            headers = [header for header in headers if header[0] not in CREDENTIAL_HEADERS]
        if protocol != self._http.protocol:
            query, headers = "", upstream.translated(headers, protocol)
        silence = self._target.settings.timeout
        return upstream.post(CODECS[protocol].path, query, headers, body, silence)

    async def _unless_error(self, response: Response) -> Response:
        if response.status < 300:
            return response
        try:
            body = await self.read_all(response)
        finally:
            response.release()
        message = error_message(loads_object(body) or {}) or body[:300].decode(errors="replace")
        headers = returned_headers(response)
        raise UpstreamError(response.status, message, body, headers, self._protocol, framed=False)

    async def read_all(self, response: Response) -> bytes:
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


def error_message(data: Json) -> str:
    found: Any = object_at(data, "error").get("message") or data.get("error")
    return str(found or data.get("message") or data.get("detail") or "")
