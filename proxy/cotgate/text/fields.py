"""The fields of a JSON answer that decide something."""

import re
from collections.abc import Iterator
from typing import Any

import pydantic_core

from cotgate.text.jsontext import deeper_than, loads
from cotgate.text.labels import normalise
from cotgate.text.numbers import find_numbers, format_number

_FREE_TEXT_NAME = re.compile(
    r"\b(?:reason(?:s|ing)?|explanation|rationale|justification|summary|description|comments?|"
    r"notes?|message|details?|thoughts?|analysis|steps|confidence|probability|"
    r"query|text|body|content|subject|title)$"
)
_DECIDING_NAME = re.compile(
    r"\b(?:action|decision|verdict|outcome|resolution|status|label|category)$"
)
_MAX_LABEL_WORDS = 3
_MAX_LABEL_LENGTH = 60
_MAX_DEPTH = 32


def json_in(text: str) -> Any | None:
    """The object or array that `text` is, or has in its last code fence at either end."""
    text = text.strip()
    pieces = text.split("```") if text.startswith("```") or text.endswith("```") else []
    fenced = [piece.removeprefix("json").removeprefix("JSON") for piece in pieces[1:-1:2][-1:]]
    for candidate in (text, *fenced):
        try:
            value = loads(candidate)
        except (ValueError, RecursionError):
            continue
        if isinstance(value, dict | list) and not deeper_than(value, _MAX_DEPTH):
            return value
    return None


def opening_json(text: str, *, cut_off: bool = False) -> Any | None:
    """The object or array that `text` opens with, as far as it is complete."""
    start = re.match(r"[^{\[]{0,40}(?=[{\[])", text.lstrip())
    if start is None:
        return None
    rest = text.lstrip()[start.end() :]
    # The last digits may be only the start of a number.
    whole = rest.rstrip("0123456789.-") if cut_off else rest
    try:
        value = pydantic_core.from_json(whole.encode(errors="replace"), allow_partial=True)
    except ValueError:
        return None
    return None if deeper_than(value, _MAX_DEPTH) else value


def is_free_text_name(name: str) -> bool:
    return bool(_FREE_TEXT_NAME.search(name.lower().replace("_", " ")))


def all_fields(value: Any) -> dict[str, str]:
    """Every leaf by its dotted path, written so that equal meanings are equal strings."""
    return {path: canonical(leaf) for path, leaf in leaves(value)}


def deciding_fields(value: Any, enumerated: frozenset[str] = frozenset()) -> dict[str, str]:
    """The leaves that are not free text. Any value in `enumerated` decides."""
    kept = {
        path: leaf
        for path, leaf in leaves(value)
        if (isinstance(leaf, str) and leaf in enumerated) or not _is_free_text(path, leaf)
    }
    # Beside a label, a score between 0 and 1 is a confidence, and wavers without deciding.
    scores = [
        p
        for p, leaf in kept.items()
        if p.endswith("score") and type(leaf) is float and 0 <= leaf <= 1
    ]
    ignored = scores if len(scores) < len(kept) else []
    return {path: canonical(leaf) for path, leaf in kept.items() if path not in ignored}


def enumerated_values(schema: Any) -> frozenset[str]:
    """The strings of every `enum` in a JSON schema."""
    if isinstance(schema, list):
        return frozenset().union(*map(enumerated_values, schema))
    if not isinstance(schema, dict):
        return frozenset()
    own = schema["enum"] if isinstance(schema.get("enum"), list) else []
    return enumerated_values(list(schema.values())) | {v for v in own if isinstance(v, str)}


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each plain value, or list of them, with its dotted path in lower case."""
    if isinstance(value, dict):
        children = [(str(name).lower(), child) for name, child in value.items()]
    elif isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        children = [("count", len(value)), *((str(i), child) for i, child in enumerate(value))]
    else:
        yield path, value
        return
    for name, child in children:
        yield from leaves(child, f"{path}.{name}" if path else name)


def _is_free_text(path: str, leaf: Any) -> bool:
    if is_free_text_name(path):
        return True
    return not _DECIDING_NAME.search(path.replace("_", " ")) and _is_wordy(leaf)


def _is_wordy(leaf: Any) -> bool:
    return any(
        isinstance(item, str) and (len(item.split()) > _MAX_LABEL_WORDS or _is_long(item))
        for item in (leaf if isinstance(leaf, list) else [leaf])
    )


def _is_long(text: str) -> bool:
    return len(text.encode(errors="replace")) > _MAX_LABEL_LENGTH


def canonical(leaf: Any) -> str:
    """A value written so that equal meanings are equal strings. A list keeps its order."""
    if isinstance(leaf, list):
        return ", ".join(map(canonical, leaf))
    text = "null" if leaf is None else str(leaf).strip()
    numbers = find_numbers(text) if len(text) <= _MAX_LABEL_LENGTH else []
    # A leading zero marks an identifier.
    if len(numbers) != 1 or re.search(r"(?<![\d.,e-])0\d", text):
        return normalise(text) or text
    value, start, end = numbers[0]
    return " ".join(
        filter(None, [normalise(text[:start]), format_number(value), normalise(text[end:])])
    )


def same_field(first: str, second: str) -> bool | None:
    """None where the words can't tell: the same items in another order, which matters in a
    ranking but not in tags, and phrases that share a word, which may be a rewording.
    """
    if first == second:
        return True
    reordered = sorted(first.split(", ")) == sorted(second.split(", "))
    phrases = ", " not in first + second and _is_wordy([first, second])
    return None if reordered or (phrases and set(first.split()) & set(second.split())) else False
