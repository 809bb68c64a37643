"""Whole responses, and errors in the shape of the client's protocol."""

import logging
from typing import Any

from starlette.responses import Response

from cotgate.api.sse import data_event
from cotgate.errors import GatewayError, UpstreamError
from cotgate.text.jsontext import Json, dumps, loads_object

log = logging.getLogger("cotgate")
_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
}
_MESSAGES_ERROR_TYPES = {413: "request_too_large", 504: "timeout_error", 529: "overloaded_error"}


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


def error_frame(error: GatewayError) -> bytes:
    """How a chat stream that has already begun reports a failure."""
    if isinstance(error, UpstreamError) and error.protocol == "chat":
        if (own := loads_object(error.raw) or {}).get("error"):
            return data_event(dumps(own))
        if error.framed and b'"error":' in error.raw:
            return error.raw
    return data_event(dumps(error_json(error, "chat")))


def as_gateway_error(error: Exception) -> GatewayError:
    if isinstance(error, GatewayError):
        return error
    log.error("unexpected error", exc_info=error)
    return GatewayError(500, "internal_error", "The gateway failed; see its log.")


def error_json(error: GatewayError, protocol: str) -> Json:
    default = "invalid_request_error" if 400 <= error.status < 500 else "api_error"
    shown = {"message": error.message, "type": _ERROR_TYPES.get(error.status, default)}
    if protocol != "messages":
        return {"error": shown | {"param": None, "code": error.code}}
    shown["type"] = _MESSAGES_ERROR_TYPES.get(error.status, shown["type"])
    return {"type": "error", "error": shown | {"code": error.code}}


def _is_native(error: UpstreamError, protocol: str) -> bool:
    """OpenAI's two protocols share the shape of an error, though not that of a frame."""
    if error.status < 400:
        return error.protocol == protocol
    return (error.protocol == "messages") == (protocol == "messages")
