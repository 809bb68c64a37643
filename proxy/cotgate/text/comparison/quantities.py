"""Comparing decisions that hold numbers."""

import math
import re
from fractions import Fraction

from cotgate.text.comparison import units
from cotgate.text.comparison.phrases import leftovers
from cotgate.text.comparison.terms import Term
from cotgate.text.cues import DIRECTION, IDLE_WORDS, NEGATION
from cotgate.text.numbers import is_rounding
from cotgate.text.question import Question

_IDLE = IDLE_WORDS | frozenset(
    "about approximately ≈ \\approx exactly now left remaining total in all altogether of".split()
)
# Beside a number these change it, even if the question has them too.
_QUALIFIER = re.compile(
    r"(?:or|oder|ou|或|least|most|below|under|above|half|squared|cubed|cents?|bce?|[ap]m"
    r"|(?:[mb]il|tril|mio|mrd|thous|taus|hundr|doz)(?!es?$|k)\w*|[半多余以])$|[^\w,()$€£¥₹%°/']"
)
_INCIDENTAL = frozenset({"from", "for", "after", "by", "in", "with"})
_CONVERSIONS = (7, 12, 24, 60, 3600)


def numbers_in(terms: list[Term]) -> list[Term]:
    return [term for term in terms if term.value is not None]


def is_measure(terms: list[Term], question: Question) -> bool:
    """Whether it is one number, and at most a unit."""
    if not terms or terms[0].value is None:
        return False
    return len(terms) == 1 or units.unit_at(terms[1:], question).length == len(terms) - 1


def same_quantities(
    first: list[Term], second: list[Term], question: Question, *, lenient: bool
) -> bool | None:
    """Both hold a number. With `lenient`, one may be rounded, or leave its unit out."""
    if _skeleton(first) != _skeleton(second):
        shorter, longer = sorted((first, second), key=lambda terms: len(numbers_in(terms)))
        if len(numbers_in(shorter)) == 1:
            longer = _without_premises(longer, question, lenient)
        if len(numbers_in(longer)) == 1 or all(is_measure(t, question) for t in (first, second)):
            return _same_amounts(shorter, longer, question, lenient)
    ours, theirs = numbers_in(first), numbers_in(second)
    if len(ours) != len(theirs):
        return None
    if _reordered_counts(first, second):
        return True
    verdicts = [same_number(*pair, lenient=lenient) for pair in zip(ours, theirs, strict=True)]
    if False not in verdicts:
        # After a name, 3.10 is a version, and not 3.1.
        named = first[0].is_word and first[0].key not in _IDLE
        if named and any(
            a.text != b.text and a.text.rstrip("0") == b.text.rstrip("0")
            for a, b in zip(ours, theirs, strict=True)
        ):
            return None
        return True if all(verdicts) and _only_idle(first, second) else None
    reordered = sorted(term.key for term in ours) == sorted(term.key for term in theirs)
    if _counted(first) != _counted(second):
        return None
    # 5:00 in the afternoon is 17:00.
    if any(t.key == ":" for t in first) and _skeleton(first) != _skeleton(second):
        return None
    joined = any(term.key in (",", "and", "or", ";") for term in first)
    return None if reordered and joined and len(set(_counted(first)) - {""}) < 2 else False


def same_number(first: Term, second: Term, *, lenient: bool) -> bool | None:
    assert first.value is not None
    assert second.value is not None
    if first.value == second.value:
        unsure = (first.doubtful or second.doubtful) and first.text != second.text
        # 120/80 is not 150/100, though 2/4 is 1/2.
        slashed = [re.fullmatch(r"(\d+) ?/ ?(\d+)", term.text) for term in (first, second)]
        if first.text != second.text and all(
            s and math.gcd(int(s[1]), int(s[2])) > 1 for s in slashed
        ):
            return None
        return None if unsure and not lenient else True
    if is_rounding(first.value, second.value):
        repeating = any("/" in term.text or "frac" in term.text for term in (first, second))
        return True if lenient or repeating else None
    if not lenient and {first.value, *first.others} & {second.value, *second.others}:
        return None
    # A score of 4/5 may come back as 4.
    tops = [term.text.partition("/")[0].strip() for term in (first, second)]
    return None if tops[0] == tops[1] and ("/" in first.text) != ("/" in second.text) else False


def _same_amounts(
    first: list[Term], second: list[Term], question: Question, lenient: bool
) -> bool | None:
    ours, theirs = _Amount(first, question), _Amount(second, question)
    same = same_number(ours.number, theirs.number, lenient=lenient)
    if ours.unit.length and theirs.unit.length:
        if ours.unit[1:] != theirs.unit[1:]:
            same = units.same_amount(ours.value, ours.unit, theirs.value, theirs.unit)
    elif ours.unit.length or theirs.unit.length:
        bare, measured = (ours, theirs) if theirs.unit.length else (theirs, ours)
        asked = units.asked_instead(measured.unit, question)
        share = measured.number._replace(value=measured.value / 100)
        if (
            measured.unit.is_percent
            and (as_share := same_number(share, bare.number, lenient=lenient)) is not False
        ):
            same = as_share or (same and (lenient or None))
        elif asked:
            same = units.same_amount(measured.value, measured.unit, bare.value, asked)
        elif same is False:
            same = None if _may_convert(ours.value, theirs.value) and not lenient else False
        elif not (lenient or units.is_asked_for(measured.unit, question)):
            same = None
        if bare.after and not bare.is_explained(bare.after[:1], question, lenient=False):
            return None  # It may be a unit that we don't know.
    before, after = leftovers(ours.before, theirs.before), leftovers(ours.after, theirs.after)
    extra = [term for side in (*before, *after) for term in side if term.key not in _IDLE]
    if any(term.text in "<=>=≤≥±≠" or NEGATION.fullmatch(term.text) for term in extra):
        return False if all(not term.is_word for term in extra) else None
    explained = not any(term.key not in _IDLE for side in before for term in side) and (
        not extra or (not all(after) and ours.is_explained(extra, question, lenient=lenient))
    )
    if explained or same is None:
        return same
    nouns = [amount.after[0].key for amount in (ours, theirs) if amount.after]
    if same or (len(set(nouns)) > 1 and not (ours.unit.length and theirs.unit.length)):
        return None
    return None if _may_convert(ours.value, theirs.value) and len(nouns) < 2 else False


class _Amount:
    """The first number, its unit, and the terms around them."""

    def __init__(self, terms: list[Term], question: Question) -> None:
        place = next(i for i, term in enumerate(terms) if term.value is not None)
        self.number, self.before = terms[place], terms[:place]
        self.value = self.number.value or Fraction(0)
        self.unit = units.unit_at(terms[place + 1 :], question)
        self.after = terms[place + 1 + self.unit.length :]
        if not self.unit.length and (ahead := units.unit_at(self.before[-1:], question)).currencies:
            self.unit, self.before = ahead, self.before[:-1]

    @staticmethod
    def is_explained(extra: list[Term], question: Question, *, lenient: bool) -> bool:
        """Whether words after a number only say what the question counts."""
        return all(
            not _QUALIFIER.match(term.key) and (lenient or _is_counted(term.text, question))
            for term in extra
            if term.key not in _IDLE
        )


def _is_counted(word: str, question: Question) -> bool:
    """Not a direction, nor one of the question's alternatives."""
    other = rf"(?i)\b{re.escape(word)},? or\b|\bor (?:an? )?{re.escape(word)}\b"
    either = DIRECTION.fullmatch(word) or re.search(other, question.text)
    return word == "/" or (question.mentions(word) and not either)


def _without_premises(terms: list[Term], question: Question, lenient: bool) -> list[Term]:
    """In "18 eggs in 3 days", the 3 days may be the question's own."""
    places = [i for i, term in enumerate(terms) if term.value is not None]
    for place in places[1:]:
        before = terms[place - 1]
        added = not before.is_word or before.key in ("and", "or", "to", "und", "et", "y", "和")
        incidental = lenient and any(term.key in _INCIDENTAL for term in terms[places[0] : place])
        if added or not (incidental or question.mentions(terms[place].text.lstrip("$€£"))):
            return terms
    return terms[: places[1] - 1] if places[1:] else terms


def _may_convert(first: Fraction, second: Fraction) -> bool:
    """Whether a sign, a scale or a unit that was not understood could make them equal."""
    if not first or not second:
        return False
    ratio = max(abs(first / second), abs(second / first))
    if ratio.denominator != 1:
        return False
    return ratio in _CONVERSIONS or ratio == 10 ** round(math.log10(ratio.numerator))


def _reordered_counts(first: list[Term], second: list[Term]) -> bool:
    """As "9 cars and 12 vans" is "12 vans and 9 cars"."""
    ours, theirs = (" ".join(t.key for t in side if t.key not in _IDLE) for side in (first, second))
    items = [sorted(re.split(" and | , ", text)) for text in (ours, theirs)]
    nouns = {found[1] for item in items[0] if (found := re.fullmatch(r"#\S+ (\w+)", item))}
    return items[0] == items[1] and len(nouns) == len(items[0]) > 1


def _skeleton(terms: list[Term]) -> list[str]:
    return ["#" if term.value is not None else term.key for term in terms]


def _counted(terms: list[Term]) -> list[str]:
    """What stands after each number: its unit, or what it counts."""
    keys = [*_skeleton(terms), ""]
    after = [keys[place + 1] for place, key in enumerate(keys) if key == "#"]
    return ["" if key in _IDLE or key in (",", "and", "or") else key for key in after]


def _only_idle(first: list[Term], second: list[Term]) -> bool:
    sides = leftovers(first, second)
    return all(term.value is not None or term.key in _IDLE for side in sides for term in side)
