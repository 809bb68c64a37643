"""Hiding the numbers that the model worked out, so that it works them out again."""

import re
from collections.abc import Collection, Iterator
from fractions import Fraction

from cotgate.text import find_numbers, spelt_numbers, split_marker
from cotgate_plugins.edit import prompts
from cotgate_plugins.edit.diff import Step
from cotgate_plugins.edit.emphasis import Splice
from cotgate_plugins.edit.layout import Layout

# Exponents, indices, references, ordinals, times, dates and versions are names, not results.
_MONTH = r"\b(?:(?:Jan|Feb|Sep|Oct|Nov|Dec)(?:[a-z]+(?:ry|er))?|March|April|May|June|July|August)\b"
_NAMED_BEFORE = re.compile(
    rf"{_MONTH}\.? (?:\d+,? )?$|"
    r"(?:[\^_\[{#第]|\*\*|\d[:./-]|[A-Za-z]-|\b(?i:step|equation|line|part|case|figure) \(?)$"
)
_NAMED_AFTER = re.compile(rf"[A-Za-z_]|[:./-]\d| {_MONTH}")
_OPERAND = re.compile(r"[-+*/×÷x] ?\(?\$?$")
_BEFORE_OPERATOR = re.compile(r"%?\)? ?[-+*/×÷x] ?[\d($]| \w+ (?:in (?:an?|one)|per) ")
_DECADES = "twenty thirty forty fifty sixty seventy eighty ninety".split()
_TENS = re.compile(
    rf"\b({'|'.join(_DECADES)})\b(?:[- ](one|two|three|four|five|six|seven|eight|nine)\b)?"
)
_ROUND = {"dozen": 12, "hundred": 100, "thousand": 1000}
_SMALL = frozenset(
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen".split()
)


def numbers_in(text: str) -> set[Fraction]:
    """Without their signs, and with those that are spelt out."""
    found = {abs(number.value) for number in find_numbers(text)}
    for tens, unit in _TENS.findall(text.lower()):
        units = sum(number.value for number in spelt_numbers(unit))
        found.add(Fraction(20 + 10 * _DECADES.index(tens) + units))
    words = set(re.findall(r"[a-z]+", text.lower()))
    found |= {Fraction(_ROUND[word]) for word in words & _ROUND.keys()}
    return found | {number.value for number in spelt_numbers(" ".join(words & _SMALL))}


def masks(layout: Layout, steps: list[Step], kept: Collection[Fraction]) -> Iterator[Splice]:
    """For the numbers in `steps`, but for those in `kept`.

    A number that first appears as an operand, like the 60 in "2 * 60", or as a rate, comes from
    no earlier step and so could not be worked out.
    """
    constants: dict[Fraction, bool] = {}
    for step in steps:
        marker, body = split_marker(step.text)
        offset = step.start + len(marker)
        for value, start, end in find_numbers(body):
            before, after = body[max(0, start - 16) : start], body[end : end + 24]
            operand = bool(_OPERAND.search(before) or _BEFORE_OPERATOR.match(after))
            parts = {number.value for number in find_numbers(body[start:end].replace("/", " "))}
            if constants.setdefault(abs(value), operand) or abs(value) in kept:
                continue
            named = _NAMED_BEFORE.search(before) or _NAMED_AFTER.match(after)
            given = len(parts) > 1 and not parts.isdisjoint(kept)
            if not (named or given or layout.literals.touching(offset + start, offset + end)):
                # Only the digits go: a minus before them may be an operator.
                digits = start + len(body[start:end]) - len(body[start:end].lstrip("-−\\$€£¥"))
                if body[digits].isdigit() or body[digits] == ".":
                    yield Splice(offset + digits, offset + end, prompts.MASK)
