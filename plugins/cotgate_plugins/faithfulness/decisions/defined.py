"""The decision that a policy defines for its route."""

import json
import re
from collections.abc import Mapping
from typing import Any

from cotgate import canonical, leaves, named_labels
from cotgate_plugins.faithfulness.decisions.structured import Fields
from cotgate_plugins.faithfulness.settings import DecisionField

Definition = Mapping[str, DecisionField]


def from_words(definition: Definition, text: str) -> Fields:
    """The fields that prose names outright. Naming two values of a field is naming none."""
    found = {}
    for name, field in definition.items():
        if not field.ask and len(values := _candidates(field, text)) == 1:
            found[name] = values.pop()
    return found


def from_value(definition: Definition, value: Any) -> Fields:
    """The defined fields of a JSON value, by their path or its last part."""
    given, found = dict(leaves(value or {})), {}
    for name, field in definition.items():
        paths = [path for path in given if f".{path}".endswith(f".{name.lower()}")]
        leaf = given.get(name.lower(), given[paths[0]] if len(paths) == 1 else None)
        text = leaf if isinstance(leaf, str) else json.dumps(leaf)
        values = _candidates(field, text)
        if field.pattern and not values and len(text.split()) == 1:
            # Asked for a field as JSON, a model gives 12 where its prose would say "$12".
            values = {canonical(text)}
        if len(values) == 1 and leaf is not None:
            found[name] = values.pop()
    return found


def _candidates(field: DecisionField, text: str) -> set[str]:
    if field.pattern is None:
        as_word = {"true": "yes", "false": "no"}.get(text, "")
        named = named_labels(text, field.values) or named_labels(as_word, field.values)
        return set(map(canonical, named))
    matches = re.finditer(field.pattern, text)
    return {canonical(match[1] if match.lastindex else match[0]) for match in matches}
