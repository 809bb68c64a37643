"""Reading a client's request."""

import asyncio
import math
from urllib.parse import unquote_to_bytes

from starlette.requests import Request
from starlette.types import Receive, Scope

from cotgate.access.authentication import Caller
from cotgate.background import SMALL_JSON, off_loop_if_large
from cotgate.config.schema import Limits
from cotgate.core.flow import HttpContext
from cotgate.errors import GatewayError
from cotgate.runtime.gateway import Gateway
from cotgate.server.disconnects import ClientLeft
from cotgate.store.writer import FLUSH_SECONDS, LARGE_BYTES
from cotgate.text.jsontext import Json, deeper_than, loads, loads_in_parts
from cotgate.upstreams.http import CREDENTIAL_HEADERS, HOP_BY_HOP

_CREDENTIALS = frozenset(name.encode() for name in CREDENTIAL_HEADERS)
_NOT_FORWARDED = HOP_BY_HOP | {b"host", b"accept-encoding", b"expect"}
_NOT_FORWARDED_WITH_JSON = _NOT_FORWARDED | {b"content-type"}


async def read_body(receive: Receive, headers: dict[bytes, bytes], limits: Limits) -> bytes:
    declared = headers.get(b"content-length", b"")
    chunks: list[bytes] = []
    size = 0
    if not declared.isdigit() or int(declared) <= limits.request_body:
        while size <= limits.request_body:
            message = await receive()
            if message["type"] == "http.disconnect":
                raise ClientLeft
            chunks.append(message.get("body", b""))
            size += len(chunks[-1])
            if not message.get("more_body") and size <= limits.request_body:
                return b"".join(chunks)
    problem = f"The request body is over {limits.request_body} bytes (limits.request_body)."
    raise GatewayError(413, "request_too_large", problem)


def parse_object(raw: bytes, headers: dict[bytes, bytes], limits: Limits) -> Json:
    if headers.get(b"content-encoding", b"identity") != b"identity":
        message = "The request body is compressed. Send it without Content-Encoding."
        raise GatewayError(415, "unsupported_encoding", message)
    limit = limits.json_depth
    try:
        body = loads_in_parts(raw) if len(raw) > SMALL_JSON else loads(raw)
        if type(body) is not dict:
            raise GatewayError(400, "invalid_json", "The request body must be a JSON object.")
        shallow = len(raw) <= LARGE_BYTES and raw.count(b"{") + raw.count(b"[") <= limit
        if shallow or not deeper_than(body, limit):
            return body
    except ValueError as error:
        raise GatewayError(400, "invalid_json", f"The request is not valid JSON: {error}") from None
    except RecursionError:
        pass
    message = f"The request is nested over {limit} levels deep (limits.json_depth)."
    raise GatewayError(400, "json_too_deep", message)


async def read_from_caller(
    gateway: Gateway, receive: Receive, headers: dict[bytes, bytes]
) -> tuple[Caller, bytes]:
    """A stranger's body is never read. Keys may change while a slow one arrives."""
    before = gateway.authenticator
    caller = before.identify(headers)
    while gateway.recorder.writer.is_behind(_declared_size(headers)):  # noqa: ASYNC110
        await asyncio.sleep(FLUSH_SECONDS)
    raw = await read_body(receive, headers, gateway.config.limits)
    now = gateway.authenticator
    return caller if now is before else now.identify(headers), raw


def _declared_size(headers: dict[bytes, bytes]) -> float:
    if (declared := headers.get(b"content-length", b"")).isdigit():
        return int(declared)
    return math.inf if b"transfer-encoding" in headers else 0


async def read_call(request: Request, gateway: Gateway) -> tuple[Caller, Json]:
    """Who is calling one of our own routes, and its JSON body."""
    headers = dict(request.headers.raw)
    caller, raw = await read_from_caller(gateway, request.receive, headers)
    limits = gateway.config.limits
    return caller, await off_loop_if_large(len(raw), parse_object, raw, headers, limits)


def http_context_to_model(
    gateway: Gateway, scope: Scope, caller: Caller, model: str
) -> HttpContext:
    """A credential that the client passes on is for the servers of the model that it named."""
    http = http_context_for(scope, caller, as_json=True)
    if not caller.own_credential:
        http.meant_for = gateway.router.servers_of(model)
    return http


def http_context_for(scope: Scope, caller: Caller, *, as_json: bool) -> HttpContext:
    """The client's headers and query, as they go upstream."""
    dropped = _NOT_FORWARDED_WITH_JSON if as_json else _NOT_FORWARDED
    given, query = scope["headers"], scope["query_string"].decode("latin-1")
    secrets: list[bytes] = []
    if caller.own_credential:
        # A client may repeat its key under any name, such as x-goog-api-key, or in the query.
        for name, value in given:
            secrets += (value, value.rpartition(b" ")[2]) if name in _CREDENTIALS else ()
        if query:
            pairs = query.split("&")
            query = "&".join(
                p for p in pairs if unquote_to_bytes(p.partition("=")[2]) not in secrets
            )
    headers = [
        (name.decode("latin-1"), value.decode("utf-8", "replace"))
        for name, value in given
        if name not in dropped and value not in secrets
    ]
    if as_json:
        # curl's default type is a form's, and some servers go by it.
        headers.append(("content-type", "application/json"))
    return HttpContext(headers, query)
