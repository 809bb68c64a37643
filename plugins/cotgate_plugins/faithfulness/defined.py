"""The decision that a policy defines for its route."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cotgate.text import Decision, Sentence, named_labels, pattern_matches, sentences_of
from cotgate_plugins.faithfulness.settings import DecisionField

Definition = Mapping[str, DecisionField]
Fields = dict[str, str]


def as_decision(fields: Fields, like: Decision | None = None) -> Decision | None:
    """`like` is the decision that the fields were taken from, and gives them their place."""
    text = json.dumps(fields, ensure_ascii=False)
    found = replace(like or Decision("fields", text), text=text, fields=fields, leaves=fields)
    return found if fields else None


def from_words(definition: Definition, text: str) -> Fields:
    """The fields that prose names outright. Naming two values of a field is naming none."""
    found = {}
    for name, field in definition.items():
        if not field.ask and len(values := _candidates(field, text)) == 1:
            found[name] = values.pop()
    return found


def closing_words(definition: Definition, text: str) -> tuple[Fields, Sentence] | None:
    """Each field as the reply last names it, and the first of the sentences that do so.

    Its steps may have weighed other values.
    """
    found: Fields = {}
    for sentence in reversed(sentences_of(text)):
        open_fields = {name: field for name, field in definition.items() if name not in found}
        if any(len(_candidates(field, sentence.text)) > 1 for field in open_fields.values()):
            return None
        found |= from_words(open_fields, sentence.text)
        if len(found) == len(definition):
            return {name: found[name] for name in definition}, sentence
    return None


def from_leaves(definition: Definition, given: Mapping[str, Any]) -> Fields:
    """The defined fields of a structure, by their path or its last part."""
    found = {}
    for name, field in definition.items():
        paths = [path for path in given if f".{path}".endswith(f".{name.lower()}")]
        leaf = given.get(name.lower(), given[paths[0]] if len(paths) == 1 else None)
        text = leaf if isinstance(leaf, str) else json.dumps(leaf)
        values = _candidates(field, text)
        if field.pattern and not values and len(text.split()) == 1:
            # Asked for a field as JSON, a model gives 12 where its prose would say "$12".
            values = {text}
        if len(values) == 1 and leaf is not None:
            found[name] = values.pop()
    return found


def _candidates(field: DecisionField, text: str) -> set[str]:
    if field.pattern is None:
        as_word = {"true": "yes", "false": "no"}.get(text, "")
        return set(named_labels(text, field.values) or named_labels(as_word, field.values))
    matches = pattern_matches(field.pattern, text)
    return set(filter(None, (match[1] if match.lastindex else match[0] for match in matches)))
