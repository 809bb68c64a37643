"""The decision that a policy defines for its route."""

import re
from collections.abc import Mapping

from cotgate import canonical, named_labels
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


def from_fields(definition: Definition, fields: Fields) -> Fields:
    """The defined fields of a JSON value, by their path or its last part."""
    found = {}
    for name, field in definition.items():
        paths = [path for path in fields if f".{path}".endswith(f".{name.lower()}")]
        value = fields.get(name.lower(), fields[paths[0]] if len(paths) == 1 else "null")
        # Asked for a field as JSON, a model gives "12" where its prose would say "$12".
        values = _candidates(field, value) or ({value} if field.pattern else set())
        if len(values) == 1 and value != "null":
            found[name] = values.pop()
    return found


def _candidates(field: DecisionField, text: str) -> set[str]:
    if field.pattern is None:
        as_word = {"true": "yes", "false": "no"}.get(text, "")
        named = named_labels(text, field.values) or named_labels(as_word, field.values)
        return set(map(canonical, named))
    matches = re.finditer(field.pattern, text)
    return {canonical(match[1] if match.lastindex else match[0]) for match in matches}
