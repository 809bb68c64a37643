"""Whole responses, and errors in OpenAI's shape."""

import logging
from typing import Any

from starlette.responses import Response

from cotgate.api.sse import data_event
from cotgate.errors import GatewayError, UpstreamError
from cotgate.text.jsontext import dumps, loads_object

log = logging.getLogger("cotgate")
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 404: "not_found_error"}


def json_response(value: Any, status: int = 200) -> Response:
    headers = {"x-content-type-options": "nosniff", "cache-control": "no-store"}
    return Response(dumps(value), status, headers, "application/json")


def error_response(error: GatewayError) -> Response:
    if isinstance(error, UpstreamError):
        response = Response(error.raw, error.status)
        response.raw_headers += error.headers
        return response
    return json_response(_error_json(error), error.status)


def error_frame(error: GatewayError) -> bytes:
    """How a stream that has already begun reports a failure."""
    if isinstance(error, UpstreamError) and (own := loads_object(error.raw) or {}).get("error"):
        return data_event(dumps(own))
    if isinstance(error, UpstreamError) and error.framed and b'"error":' in error.raw:
        return error.raw
    return data_event(dumps(_error_json(error)))


def as_gateway_error(error: Exception) -> GatewayError:
    if isinstance(error, GatewayError):
        return error
    log.error("unexpected error", exc_info=error)
    return GatewayError(500, "internal_error", "The gateway failed; see its log.")


def _error_json(error: GatewayError) -> dict[str, Any]:
    default = "api_error" if error.status >= 500 else "invalid_request_error"
    kind = _ERROR_TYPES.get(error.status, default)
    return {"error": {"message": error.message, "type": kind, "param": None, "code": error.code}}
