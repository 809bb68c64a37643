"""The figures that a sentence claims, and those that a text gives grounds for."""

import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import NamedTuple

from text_to_num import alpha2digit

from cotgate.text.numbers import find_numbers
from cotgate.text.steps import split_marker

_PERCENT = re.compile(r"[ \\]{0,2}(?:%|per ?cent)")
_ORDINAL = re.compile(r"st|nd|rd|th")
_PART = re.compile(r"\d+(?:\.\d+)?")
# What hides a figure from the reader of numbers, and the power of a unit, which is no figure.
_JOINED = re.compile(
    r"(?:(?<=[A-Za-z])\.|(?<!\.)\.\.++|(?<=\d)x|\b(?:USD|EUR|GBP|INR))(?=\d)|(?<=[a-z])\^[23]\b"
)
_THOUSANDS = re.compile(r"(?<=\d)[kKM]\b")
_SCALES = {"k": "thousand", "K": "thousand", "M": "million"}
_PAIR = re.compile(r"[(\[](\d{1,3}),(\d{3})[)\]]")
_IN_WORDS = {
    "half": (Fraction(1, 2), 2),
    "halve": (Fraction(1, 2), 2),
    "twice": (2,),
    "double": (2,),
    "thrice": (3,),
    "triple": (3,),
    "quarter": (Fraction(1, 4), 4),
    "dozen": (12,),
}
_AMOUNT_WORD = re.compile(rf"\b({'|'.join(_IN_WORDS)})", re.IGNORECASE | re.ASCII)
# "One" is more often a pronoun than a figure.
_LEAST_SPELT_CLAIM = 2
_ROUNDINGS = (2, 3, 4)
_WINDOW = 2000

FigureValue = Fraction | int
"""The exact value of a figure. It is hashable, and equal values are equal across both types."""


class Figure(NamedTuple):
    """A number that a sentence claims, with its `text` as written.

    `readings` lists what it may mean, each as one or more values: "25%" may be 25 or 1/4.
    """

    text: str
    readings: list[list[FigureValue]]

    def is_supported(self, has_appeared: Callable[[FigureValue], bool]) -> bool:
        """Whether `has_appeared` is true for all the values of at least one reading."""
        return any(all(map(has_appeared, reading)) for reading in self.readings)


def claimed_figures(sentence: str) -> list[Figure]:
    """The figures in a sentence, in digits or English words, to check against `grounded_values`.

    The word "one" is left out, since it is more often a pronoun.
    """
    return [figure for part in _windows(sentence) for figure in _figures(part, _LEAST_SPELT_CLAIM)]


def grounded_values(text: str) -> set[FigureValue]:
    """Every value that a later sentence may claim on the strength of this text.

    Beside each figure it has that figure's roundings and its absolute value, since a change of -5
    is a loss of 5.
    """
    values: set[FigureValue] = set()
    for part in _windows(text):
        for figure in _figures(part, 0):
            for value in (value for reading in figure.readings for value in reading):
                values.update((value, max(value, -value)))
                if value.denominator > 1:
                    values.update(_rounded(value))
        values.update(int(half) for pair in _PAIR.findall(part) for half in pair)
        for word in _AMOUNT_WORD.findall(part):
            values.update(_IN_WORDS[word.lower()])
    return values


def _windows(text: str) -> Iterator[str]:
    """Short parts, cut between figures: no other thread runs while a pattern reads one."""
    # The number of a list item is no claim, and no ground for one.
    text = "\n".join(split_marker(line.rstrip())[1] for line in text.split("\n"))
    start = 0
    while len(text) - start > _WINDOW:
        limit = start + _WINDOW
        gaps = (text.rfind(gap, start + _WINDOW // 2, limit) for gap in ("\n", ". ", ", ", " "))
        end = next((place + 1 for place in gaps if place >= 0), limit)
        yield text[start:end]
        start = end
    yield text[start:]


def _figures(text: str, least_spelt: int) -> Iterator[Figure]:
    text = _THOUSANDS.sub(lambda found: f" {_SCALES[found[0]]}", _JOINED.sub(" ", text))
    words, start = [], 0
    for value, begin, end in find_numbers(text):
        yield Figure(text[begin:end], _readings(value, text, begin, end))
        words.append(text[start:begin])
        start = end
    rest = re.sub(r"[\d\ud800-\udfff]", "#", " # ".join([*words, text[start:]]))
    spelt = re.sub(r"(?i)\bzero\b", "0", alpha2digit(rest, "en", least_spelt))
    for value, begin, end in find_numbers(spelt) if spelt != rest else ():
        if least_spelt == 0 or not _ORDINAL.match(spelt, end):
            yield Figure(spelt[begin:end], _readings(abs(value), spelt, begin, end))


def _readings(value: Fraction, text: str, begin: int, end: int) -> list[list[FigureValue]]:
    written = text[begin:end]
    if "/" in written or "frac" in written:
        parts: list[FigureValue] = [Fraction(part) for part in _PART.findall(written)]
        # 1/2 is a way to write 0.5, but 18/2 is a sum whose result has yet to appear.
        return [parts] if value.denominator == 1 else [parts, [value]]
    return [[value], [value / 100]] if _PERCENT.match(text, end) else [[value]]


def _rounded(value: FigureValue) -> Iterator[FigureValue]:
    for places in _ROUNDINGS:
        near = Fraction(int(abs(value) * 10**places + Fraction(1, 2)), 10**places)
        if near.denominator > 1:
            yield near if value > 0 else -near
