"""Comparing two decisions of any kind."""

import re
from dataclasses import replace

from cotgate.text.comparison.code import is_sql, same_code
from cotgate.text.comparison.phrases import word_count
from cotgate.text.comparison.texts import TextComparer
from cotgate.text.cues import IDLE_WORDS
from cotgate.text.decision import Decision
from cotgate.text.labels import normalise


def same_decision(first: Decision, second: Decision, rules: TextComparer) -> bool | None:
    if (first.kind == "tool_call") != (second.kind == "tool_call"):
        return False
    if first.fields or second.fields:
        verdicts = same_fields(first, second, rules).values()
        return False if False in verdicts else None if None in verdicts else True
    if "code" in (first.kind, second.kind):
        return same_code(first.text, second.text, first.syntax or second.syntax)
    wordy = any(each.kind == "prose" or word_count(each.text) > 3 for each in (first, second))
    same = replace(rules, prose=wordy).same_text(first.text, second.text)
    # "She gains 5" is not "She loses 5".
    ours, theirs = (set(normalise(each.subject).split()) - IDLE_WORDS for each in (first, second))
    return None if same and ours - theirs and theirs - ours else same


def same_fields(first: Decision, second: Decision, rules: TextComparer) -> dict[str, bool | None]:
    """For each field that decides in either. One that the other lacks may only be a default."""
    return {
        path: _same_field(path, first, second, rules) for path in {**first.fields, **second.fields}
    }


def _same_field(path: str, first: Decision, second: Decision, rules: TextComparer) -> bool | None:
    if path not in first.leaves or path not in second.leaves:
        return None
    ours, theirs = first.leaves[path], second.leaves[path]
    if first.kind == "tool_call" and path == "tool":
        return bool(ours == theirs)
    same = rules.same_value(ours, theirs)
    if (
        same
        and isinstance(ours, str)
        and isinstance(theirs, str)
        and ours.strip() != theirs.strip()
    ):
        # To a tool, or in a command or a path, case and quotes may matter.
        literal = first.kind == "tool_call" or re.search(r"[`|\\]|(?<!\d)/", ours + theirs)
        figure = re.match(r"\W{0,2}\d", ours)
        return None if literal and not (figure or is_sql(ours)) else True
    return same
