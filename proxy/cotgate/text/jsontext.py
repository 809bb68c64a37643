"""JSON as model servers take it: fast when it is strict, lenient when it is not."""

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

Json = dict[str, Any]
"""A parsed JSON object."""

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode
_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_items = msgspec.json.Decoder(list[msgspec.Raw]).decode
_OBJECTS = re.compile(rb"\[\s*\{")


class _NonFinite(float):
    """msgspec writes NaN and Infinity as null, but refuses a subclass, so `json` writes these."""


def loads(raw: bytes | str) -> Any:
    """Raises ValueError, or RecursionError on very deep nesting."""
    try:
        return _decode(raw)
    except ValueError:
        # Half an emoji, a byte order mark and -Infinity all occur in real traffic.
        return json.loads(raw, parse_constant=_NonFinite)


def loads_in_parts(raw: bytes) -> Any:
    """As `loads`, for a thread. One call only finds the parts, which are as in `dumps_in_parts`."""
    try:
        return {
            name: [_decode(item) for item in _items(part)]
            if _OBJECTS.match(memoryview(part))
            else _decode(part)
            for name, part in _fields(raw).items()
        }
    except ValueError:
        return loads(raw)


def loads_object(raw: bytes | str) -> Json | None:
    """The JSON object in `raw`, or None if it holds anything else."""
    try:
        value = loads(raw)
    except (ValueError, RecursionError):
        return None
    return value if type(value) is dict else None


def dumps(value: Any) -> bytes:
    try:
        return _encode(value)
    except (UnicodeEncodeError, TypeError):
        return json.dumps(value, separators=(",", ":"), default=msgspec.to_builtins).encode()


def dumps_in_parts(value: Any) -> Iterator[bytes]:
    """For a thread, which keeps all others waiting for as long as one call of `dumps` takes.

    The parts of an object are its values, and the items of those that are arrays.
    """
    if type(value) is not dict or not value:
        yield dumps(value)
        return
    for number, (name, inner) in enumerate(value.items()):
        yield (b"," if number else b"{") + dumps({name: 0})[1:-2]
        if type(inner) is list and inner:
            for position, item in enumerate(inner):
                yield from (b"," if position else b"[", dumps(item))
            yield b"]"
        else:
            yield dumps(inner)
    yield b"}"


def as_plain(value: Any) -> Any:
    """As it would be read back from JSON, worked out in those same parts."""
    if type(value) is not dict:
        return loads(dumps(value))
    copies = (
        [loads(dumps(item)) for item in inner] if type(inner) is list else loads(dumps(inner))
        for inner in value.values()
    )
    return dict(zip(map(str, value), copies, strict=True))


def deeper_than(value: Any, limit: int) -> bool:
    level = [value]
    for _ in range(limit):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return False
    return True


def objects_in(value: Any) -> list[Json]:
    """The objects in a JSON array; nothing if `value` is not an array."""
    return [item for item in value if type(item) is dict] if type(value) is list else []


def object_at(parent: Json, name: str) -> Json:
    """`parent[name]` if it is an object, else an empty one."""
    value = parent.get(name)
    return value if type(value) is dict else {}
