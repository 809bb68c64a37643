"""Whole responses, and errors in the shape of the client's protocol."""

import logging
from typing import Any

from starlette.responses import Response

from cotgate.errors import GatewayError, UpstreamError
from cotgate.protocols.errors import error_json
from cotgate.text.jsontext import dumps

log = logging.getLogger("cotgate")


def json_response(value: Any, status: int = 200) -> Response:
    headers = {"x-content-type-options": "nosniff", "cache-control": "no-store"}
    return Response(dumps(value), status, headers, "application/json")


def error_response(error: GatewayError, protocol: str = "chat") -> Response:
    if isinstance(error, UpstreamError) and _is_native(error, protocol):
        response = Response(error.raw, error.status)
        response.raw_headers += error.headers
        return response
    response = json_response(
        error_json(error, protocol), error.status if error.status >= 400 else 502
    )
    response.raw_headers += [h for h in error.headers if not h[0].startswith(b"content-")]
    return response


def as_gateway_error(error: Exception) -> GatewayError:
    if isinstance(error, GatewayError):
        return error
    log.error("unexpected error", exc_info=error)
    return GatewayError(500, "internal_error", "The gateway failed; see its log.")


def _is_native(error: UpstreamError, protocol: str) -> bool:
    """OpenAI's two protocols share the shape of an error, though not that of a frame."""
    if error.status < 400:
        return error.protocol == protocol
    return (error.protocol == "messages") == (protocol == "messages")
