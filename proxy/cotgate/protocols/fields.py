"""Reading and writing the fields of a protocol's JSON objects."""

from collections.abc import Iterable
from typing import Any

from cotgate.text.jsontext import Json


def without_nulls(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def picked(fields: Json, names: Iterable[str]) -> Json:
    return {name: fields[name] for name in names if fields.get(name) is not None}


def as_text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(type(value))
    return value


def count_in(usage: Json, name: str) -> int:
    count = usage.get(name)
    return count if type(count) is int else 0
