"""Keeping what a stage hid or redacted out of the fields that no event stands for."""

from typing import Any

from cotgate.core.flow import FlowState
from cotgate.errors import GatewayError, UpstreamError
from cotgate.text.jsontext import Json, loads_object

# These spell out the text token by token, or repeat it as the server saw it.
_RAW_OUTPUT_FIELDS = frozenset(
    "logprobs token_ids prompt_logprobs prompt_token_ids completion_probabilities __verbose "
    "provider_specific_fields reasoning_text thoughts".split()
)


def scrubbed(flow: FlowState, data: Json) -> Json:
    """`data` as the client may see it: the same object, if that is all of it."""
    if not flow.conceals:
        return data
    shown: Json = flow.exchange.screens.scrub(_without_raw_output(data))
    return data if shown == data else shown


def scrubbed_error(flow: FlowState, error: GatewayError) -> GatewayError:
    """An upstream's error may quote the reply, or come in a frame that holds some of it."""
    if not (flow.conceals and isinstance(error, UpstreamError)):
        return error
    message = flow.exchange.screens.scrub(error.message)
    body = loads_object(error.raw) or {}
    if error.status >= 400 and message == error.message and scrubbed(flow, body) is body:
        return error
    return GatewayError(error.status, error.code, message, error.headers)


def _without_raw_output(value: Any) -> Any:
    if type(value) is list:
        return [_without_raw_output(item) for item in value]
    if type(value) is not dict:
        return value
    # In a typed block or delta, "thinking" is text that an event stands for.
    fields = _RAW_OUTPUT_FIELDS if "type" in value else _RAW_OUTPUT_FIELDS | {"thinking"}
    return {
        name: _emptied(inner) if name in fields else _without_raw_output(inner)
        for name, inner in value.items()
    }


def _emptied(value: Any) -> Any:
    return [] if type(value) is list else None
