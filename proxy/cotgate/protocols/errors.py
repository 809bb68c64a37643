"""Errors: for a request that can't be read or translated, and in the shape of each protocol."""

from cotgate.errors import GatewayError, UpstreamError
from cotgate.protocols.sse import data_event
from cotgate.text.jsontext import Json, dumps, loads_object

_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
}
_MESSAGES_ERROR_TYPES = {413: "request_too_large", 504: "timeout_error", 529: "overloaded_error"}


def error_json(error: GatewayError, protocol: str) -> Json:
    default = "invalid_request_error" if 400 <= error.status < 500 else "api_error"
    shown = {"message": error.message, "type": _ERROR_TYPES.get(error.status, default)}
    if protocol != "messages":
        return {"error": shown | {"param": None, "code": error.code}}
    shown["type"] = _MESSAGES_ERROR_TYPES.get(error.status, shown["type"])
    return {"type": "error", "error": shown | {"code": error.code}}


def error_frame(error: GatewayError) -> bytes:
    """How a chat stream that has already begun reports a failure."""
    if isinstance(error, UpstreamError) and error.protocol == "chat":
        if (own := loads_object(error.raw) or {}).get("error"):
            return data_event(dumps(own))
        if error.framed and b'"error":' in error.raw:
            return error.raw
    return data_event(dumps(error_json(error, "chat")))


def invalid(message: str) -> GatewayError:
    return GatewayError(400, "invalid_request", message)


def unsupported(what: str, why: str) -> GatewayError:
    return GatewayError(400, "unsupported_feature", f"The request has {what}, but {why}.")
