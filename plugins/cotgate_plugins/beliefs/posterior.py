"""Reading a distribution as models write one. What is unclear is invalid, never guessed."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cotgate.text import json_in, split_marker
from cotgate_plugins.beliefs.hypotheses import NEGATION, Hypotheses, Posterior, normalised, tidy

LONGEST = 20_000
_NAME = "\0"
_NUMBER = re.compile(
    r"(?P<minus>(?<![\w\0)])-)?(?<![\w.])(?P<value>\d{1,40}(?:[.,]\d{1,40})?|\.\d{1,40})"
    r"(?P<power>e[-+]?\d{1,3})?(?:/(?P<under>\d{1,9}))?(?P<percent>[ \\]{0,2}(?:%|per ?cent))?",
    re.IGNORECASE,
)
_CLAUSE_END = re.compile(r"\n|;|,(?!\d)|(?<!\d),|\band\b|\bbut\b|\.\s|[。、]", re.IGNORECASE)
_TOTAL = re.compile(r"\b(?:total|sums?|summing)\b", re.IGNORECASE)
_LABELS_A_VALUE = re.compile(r"""\0["'*`)\]]{0,4}\s{0,4}[:=]""")
_NEGATED = re.compile(rf"(?:{NEGATION}|\bor )\0", re.IGNORECASE)
_ON_NEXT_LINE = re.compile(r"([:=])[ \r]{0,4}\n[ \t]{0,20}(?=[\d.,%]{1,40}[ \r]{0,4}(?:\n|\Z))")
_REMARK = re.compile(r" \([^()]{0,400}\)")
_WORKING = re.compile(r"(?<=[=:]) ?\d{1,9}/\d{1,9} ?=|(?<=^\0),(?= ?[\d.%]+$)")
_EXACT = 1e-9
MESSAGES = {
    "missing": "The reply states no posterior.",
    "truncated": "The reply was cut inside its posterior.",
    "unreadable": "The posterior does not give one number for each hypothesis that it names.",
    "unknown_hypothesis": "The posterior has a number that belongs to no known hypothesis.",
    "conflicting": "The posterior gives one hypothesis two different numbers.",
    "negative": "The posterior has a negative number.",
    "bad_sum": "The posterior's sum is too far from one.",
    "teacher_failed": "A call for the teacher failed.",
    "teacher_unreadable": "Too few of the teacher's replies could be read.",
}


class InvalidError(Exception):
    def __init__(self, reason: str, cause: str = "") -> None:
        super().__init__(f"{MESSAGES[reason]} {cause}".strip())
        self.reason = reason


@dataclass(frozen=True)
class Belief:
    """A posterior that sums to one, or else a `reason`. `stated_sum` is set if it was scaled."""

    posterior: Posterior | None = None
    reason: str | None = None
    message: str = ""
    stated_sum: float | None = None
    omitted: tuple[str, ...] = ()

    @classmethod
    def invalid(cls, error: InvalidError) -> "Belief":
        return cls(None, error.reason, str(error))


def read_posterior(text: str, hypotheses: Hypotheses, tolerance: float) -> Belief:
    try:
        stated = stated_numbers(text, hypotheses)
        if not (total := math.fsum(stated.values())):
            raise InvalidError("bad_sum", "It is 0.")
        unmarked_percent = abs(total / 100 - 1) <= tolerance + _EXACT and "%" not in text
        total /= 100 if unmarked_percent else 1
        if abs(total - 1) > tolerance + _EXACT:
            raise InvalidError("bad_sum", f"It is {total:.4g}.")
    except InvalidError as error:
        return Belief.invalid(error)
    weights = {name: stated.get(name, 0.0) for name in hypotheses.names}
    omitted = tuple(name for name in hypotheses.names if name not in stated)
    if abs(total - 1) > _EXACT:
        return Belief(normalised(weights), stated_sum=round(total, 10), omitted=omitted)
    # Dividing would turn the model's own 0.3 into 0.30000000000000004.
    exact = math.isclose(math.fsum(weights.values()), 1)
    return Belief(weights if exact else normalised(weights), omitted=omitted)


def stated_numbers(text: str, hypotheses: Hypotheses) -> dict[str, float]:
    """The number that `text` gives each hypothesis that it names. Raises InvalidError."""
    if not text.strip():
        raise InvalidError("missing")
    if len(text) > LONGEST:
        raise InvalidError("unreadable")
    value = json_in(text)
    lines = _ON_NEXT_LINE.sub(r"\1 ", text).splitlines()
    stated: dict[str, float] = {}
    mentioned: set[str] = set()
    for line in lines if value is None else _lines_of(value, hypotheses):
        for name, number in _read_line(tidy(line).replace(_NAME, " "), hypotheses):
            if number is None:
                mentioned.add(name)
            elif number < 0:
                raise InvalidError("negative")
            elif stated.setdefault(name, number) != number:
                raise InvalidError("conflicting")
    # As in "billing 95%, the rest outage", where counting it as 0 would be a misreading.
    if not stated or mentioned - stated.keys():
        raise InvalidError("unreadable")
    return stated


def _lines_of(value: Any, hypotheses: Hypotheses) -> Iterator[str]:
    """JSON as lines of `name: number`, from a mapping, from pairs or from records."""
    entries = list(value.items()) if isinstance(value, dict) else [("", item) for item in value]
    keyed = {key for key, _ in entries if hypotheses.pattern.search(tidy(f"{key}:"))}
    names = [name for _, item in entries if (name := _as_name(item, hypotheses))]
    numbers = [item for _, item in entries if _is_number(item) and not _as_name(item, hypotheses)]
    if not keyed and len(names) == len(numbers) == 1:
        yield f"{names[0]}: {numbers[0]}"
        return
    for key, item in entries:
        if key in keyed and isinstance(item, dict):
            yield f"{key}: {' '.join(str(n) for n in item.values() if _is_number(n))}"
        elif key in keyed or _is_number(item) or (not key and isinstance(item, str)):
            yield f"{key}: {item}"
        elif isinstance(item, dict | list) and not keyed:
            yield from _lines_of(item, hypotheses)


def _as_name(value: Any, hypotheses: Hypotheses) -> str | None:
    text = " > ".join(map(str, value)) if isinstance(value, list) else value
    return hypotheses.named(text) if isinstance(text, str) else None


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) or bool(type(value) is str and _NUMBER.fullmatch(value))


def _read_line(line: str, hypotheses: Hypotheses) -> list[tuple[str, float | None]]:
    """A remark in brackets is passed over, if the line can't be read with it."""
    try:
        return list(_pairs(line, hypotheses))
    except InvalidError:
        bare = _REMARK.sub("", line)
        found = list(_pairs(bare, hypotheses)) if bare != line else []
        if all(number is None for _, number in found):
            raise
        return found


def _pairs(line: str, hypotheses: Hypotheses) -> Iterator[tuple[str, float | None]]:
    """None stands for a hypothesis that is named with no number."""
    names = [hypotheses.name_of(match) for match in hypotheses.pattern.finditer(line)]
    masked = split_marker(hypotheses.pattern.sub(_NAME, line).rstrip())[1]
    if not names and masked.endswith(":"):
        return
    for clause in _CLAUSE_END.split(_WORKING.sub(" ", masked)):
        places = [place for place, mark in enumerate(clause) if mark == _NAME]
        named, names = names[: len(places)], names[len(places) :]
        numbers = list(_NUMBER.finditer(clause))
        if not numbers:
            if _LABELS_A_VALUE.search(clause):
                raise InvalidError("unreadable")
            yield from ((name, None) for name in named)
        elif not named:
            if not _TOTAL.search(clause):
                raise InvalidError("unknown_hypothesis")
        elif _NEGATED.search(clause) or not _alternate(places, named, numbers):
            raise InvalidError("unreadable")
        else:
            yield from zip(dict.fromkeys(named), map(_value, numbers), strict=True)


def _alternate(places: list[int], named: list[str], numbers: list[re.Match[str]]) -> bool:
    if len(set(named)) == len(numbers) == 1:
        return True
    marks = sorted([(place, "name") for place in places] + [(n.start(), "number") for n in numbers])
    kinds = [kind for _, kind in marks]
    return len(set(named)) == len(named) and kinds in (
        ["name", "number"] * len(named),
        ["number", "name"] * len(named),
    )


def _value(number: re.Match[str]) -> float:
    value = float(number["value"].replace(",", ".") + (number["power"] or ""))
    divisor = int(number["under"] or 1) * (100 if number["percent"] else 1)
    if not divisor or value > 1e9:
        raise InvalidError("unreadable")
    return -value / divisor if number["minus"] and value else value / divisor


def as_lines(posterior: Posterior) -> str:
    """The paper's form."""
    return "\n".join(f"p({name})={value:.4f}" for name, value in posterior.items())
