"""Carrying a chat server's own reasoning fields in another protocol's signature field."""

import base64
from collections.abc import Sequence

from cotgate.core.events import Reasoning
from cotgate.protocols.chat.reasoning import FIELDS, NATIVE_FIELDS, TEXT_FIELDS, reasoning_fields
from cotgate.text.jsontext import Json, dumps, loads_object, objects_in

_OUR_PREFIX = "cotgate:"


def signature_for(events: Sequence[Reasoning]) -> str:
    """For a protocol's signature field: what, beside the text, must come back to the server."""
    fields = reasoning_fields(events)
    if set(fields) <= {TEXT_FIELDS[0]}:
        return ""
    bare = {name: value if name in NATIVE_FIELDS else None for name, value in fields.items()}
    return _OUR_PREFIX + base64.b64encode(dumps(bare)).decode()


def fields_in_signature(signature: object, text: str) -> Json | None:
    """The message fields for reasoning that a client sent back; None if a provider signed it."""
    if not signature or not isinstance(signature, str):
        return {TEXT_FIELDS[0]: text} if text else {}
    if not signature.startswith(_OUR_PREFIX):
        return None
    try:
        fields = loads_object(base64.b64decode(signature.removeprefix(_OUR_PREFIX))) or {}
    except ValueError:
        fields = {TEXT_FIELDS[0]: None}
    known = FIELDS.intersection(fields)
    return {
        name: text if name in TEXT_FIELDS else objects_in(fields[name]) for name in sorted(known)
    }
