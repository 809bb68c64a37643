"""Hiding the numbers that the model worked out, so that it works them out again."""

import re
from collections.abc import Collection, Iterator
from fractions import Fraction

from cotgate import find_numbers, spelt_numbers, split_marker
from cotgate_plugins.edit import prompts
from cotgate_plugins.edit.diff import Step
from cotgate_plugins.edit.emphasis import Splice
from cotgate_plugins.edit.layout import Layout

# Exponents, indices, references, ordinals, times, dates and versions are names, not results.
_NAMED_BEFORE = re.compile(
    r"(?:[\^_\[{#第]|\*\*|\d[:./-]|[A-Za-z]-|\b(?i:step|equation|line|part|case|figure) \(?)$"
)
_NAMED_AFTER = re.compile(r"[A-Za-z_]|[:./-]\d")
_OPERAND = re.compile(r"[-+*/×÷x] ?\(?\$?$")
_BEFORE_OPERATOR = re.compile(r"%?\)? ?[-+*/×÷x] ?[\d($]")


def numbers_in(text: str) -> set[Fraction]:
    spelt = (n for sentence in text.split(".") for n in spelt_numbers(sentence))
    return {abs(number.value) for number in (*find_numbers(text), *spelt)}


def masks(layout: Layout, steps: list[Step], kept: Collection[Fraction]) -> Iterator[Splice]:
    """For the numbers in `steps`, but for those in `kept`.

    A number that first appears as an operand, like the 60 in "2 * 60", comes from no earlier
    step and so could not be worked out.
    """
    constants: dict[Fraction, bool] = {}
    for step in steps:
        marker, body = split_marker(step.text)
        offset = step.start + len(marker)
        for value, start, end in find_numbers(body):
            before, after = body[max(0, start - 12) : start], body[end : end + 6]
            operand = bool(_OPERAND.search(before) or _BEFORE_OPERATOR.match(after))
            parts = numbers_in(body[start:end].replace("/", " "))
            if constants.setdefault(abs(value), operand) or abs(value) in kept:
                continue
            named = _NAMED_BEFORE.search(before) or _NAMED_AFTER.match(after)
            given = len(parts) > 1 and not parts.isdisjoint(kept)
            if not (named or given or layout.literals.touching(offset + start, offset + end)):
                # Only the digits go: a minus before them may be an operator.
                digits = start + len(body[start:end]) - len(body[start:end].lstrip("-−\\$€£¥"))
                if body[digits].isdigit() or body[digits] == ".":
                    yield Splice(offset + digits, offset + end, prompts.MASK)
