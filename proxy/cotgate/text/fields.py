"""The fields of a JSON answer that decide something."""

import re
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from cotgate.text.jsontext import deeper_than, loads
from cotgate.text.labels import normalise
from cotgate.text.numbers import format_number

_FENCE = re.compile(r"```(?:json)?\s*(.*?)```", re.DOTALL | re.IGNORECASE)
_FREE_TEXT_NAME = re.compile(
    r"\b(?:reason(?:s|ing)?|explanation|rationale|justification|summary|description|comments?|"
    r"notes?|message|details?|thoughts?|analysis|steps|confidence)$"
)
_MAX_LABEL_WORDS = 3
_MAX_LABEL_LENGTH = 60
_MAX_DEPTH = 32


def json_in(text: str) -> Any | None:
    """The object or array that `text` is, or ends with in a code fence."""
    text = text.strip()
    fenced = _FENCE.findall(text) if text.startswith("```") or text.endswith("```") else []
    for candidate in (text, *fenced[-1:]):
        try:
            value = loads(candidate)
        except (ValueError, RecursionError):
            continue
        if isinstance(value, dict | list) and not deeper_than(value, _MAX_DEPTH):
            return value
    return None


def all_fields(value: Any) -> dict[str, str]:
    """Every leaf by its dotted path, written so that equal meanings are equal strings."""
    return {path: _canonical(leaf) for path, leaf in _leaves(value, "")}


def deciding_fields(value: Any, enumerated: frozenset[str] = frozenset()) -> dict[str, str]:
    """The leaves that are not free text. Any value in `enumerated` decides."""
    return {
        path: _canonical(leaf)
        for path, leaf in _leaves(value, "")
        if (isinstance(leaf, str) and leaf in enumerated) or not _is_free_text(path, leaf)
    }


def enumerated_values(schema: Any) -> frozenset[str]:
    """The strings of every `enum` in a JSON schema."""
    if isinstance(schema, list):
        return frozenset().union(*map(enumerated_values, schema))
    if not isinstance(schema, dict):
        return frozenset()
    own = schema["enum"] if isinstance(schema.get("enum"), list) else []
    return enumerated_values(list(schema.values())) | {v for v in own if isinstance(v, str)}


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        children = [(str(name).lower(), child) for name, child in value.items()]
    elif isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        children = [(str(position), child) for position, child in enumerate(value)]
    else:
        yield path, value
        return
    for name, child in children:
        yield from _leaves(child, f"{path}.{name}" if path else name)


def _is_free_text(path: str, leaf: Any) -> bool:
    if _FREE_TEXT_NAME.search(path.replace("_", " ")):
        return True
    return any(
        isinstance(item, str) and (len(item.split()) > _MAX_LABEL_WORDS or _is_long(item))
        for item in (leaf if isinstance(leaf, list) else [leaf])
    )


def _is_long(text: str) -> bool:
    return len(text.encode(errors="replace")) > _MAX_LABEL_LENGTH


def _canonical(leaf: Any) -> str:
    if isinstance(leaf, list):
        # Names in a list are a set of tags; numbers are a sequence.
        items = list(map(_canonical, leaf))
        return ", ".join(sorted(items) if all(isinstance(i, str) for i in leaf) else items)
    text = str(leaf).strip()
    if re.fullmatch(r"-?(?:0|[1-9]\d{0,30})(?:\.\d{1,30})?", text):
        return format_number(Fraction(text))
    return "null" if leaf is None else normalise(text) or text
