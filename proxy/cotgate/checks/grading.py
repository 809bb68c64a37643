"""Whether an answer means the same as the expected one."""

import re
import unicodedata
from collections.abc import Sequence
from fractions import Fraction
from typing import Literal

from cotgate.checks.maths import same_answer
from cotgate.text.answers import Answer, as_number, find_answer, is_short, plain
from cotgate.text.fields import all_fields, deciding_fields, json_in
from cotgate.text.labels import lettered_options, named_labels, named_options, normalise
from cotgate.text.numbers import same_number

DecimalMark = Literal["point", "comma"]
Grade = Literal["right", "wrong", "unreadable", "ambiguous", "not_comparable"]

_FIGURE = re.compile(
    r"(?P<open>\()?(?P<sign>[-−+])?[$€£¥]?(?P<digits>\d[\d.,' ]{0,40}?) ?[$€£¥%]?"
    r"(?P<close>(?(open)\)|-?))"
)
_WRITTEN_WITH = {
    "point": re.compile(r"(\d+|[1-9]\d{0,2}(?:[,' ]\d{3})+)(?:\.(\d+))?"),
    "comma": re.compile(r"(\d+|[1-9]\d{0,2}(?:[.' ]\d{3})+)(?:,(\d+))?"),
}
_NO_VALUE = re.compile(r"nan|-?inf(?:inity)?|n/a|null", re.IGNORECASE)
_SYNONYMS = {"true": "yes", "false": "no"}


async def grade(answer: str, expected: str, question: str, decimal: DecimalMark | None) -> Grade:
    expected = unicodedata.normalize("NFKC", expected) if _is_wide(expected) else expected
    if (structured := json_in(expected)) is not None and isinstance(structured, dict):
        return _grade_fields(answer, structured)
    answer = _only_field(answer) or answer
    if (listed := json_in(answer)) is not None:
        same = structured is not None and all_fields(listed) == all_fields(structured)
        return "right" if same else "unreadable" if structured is None else "wrong"
    given = find_answer(answer, question)
    readings = number_readings(expected, decimal)
    if readings and given and given.kind == "number":
        return _grade_number(Fraction(given.value), readings)
    if plain(answer).casefold() == plain(expected).casefold():
        return "right"
    if _NO_VALUE.fullmatch(expected) and not named_labels(question, [expected]):
        return "not_comparable"
    if options := lettered_options(question):
        letters = named_options(plain(expected), options)
        if len(letters) == 1:
            return _grade_choice(given, letters[0])
    wanted = find_answer(expected, question) or find_answer(f"Answer: {expected}", question)
    if structured is not None:
        return await _grade_formula(given, expected)
    if wanted is None:
        return "not_comparable"
    if wanted.kind in ("number", "maths"):
        return await _grade_formula(given or find_answer(answer, "How many?"), wanted.value)
    return _grade_label(answer, given, wanted)


def number_readings(text: str, decimal: DecimalMark | None) -> list[Fraction]:
    """What a number from a spreadsheet may mean, the usual meaning first."""
    figure = _FIGURE.fullmatch(unicodedata.normalize("NFKC", text))
    if figure is None:
        return []
    readings = []
    for mark in [decimal] if decimal else _WRITTEN_WITH:
        if parts := _WRITTEN_WITH[mark].fullmatch(figure["digits"]):
            value = Fraction(f"{re.sub(r'[^0-9]', '', parts[1]) or 0}.{parts[2] or 0}")
            negative = figure["close"] or figure["sign"] in ("-", "−")
            # "(2)" is an accountant's -2, or the second of some options.
            readings += [-value if negative else value] + ([value] if figure["open"] else [])
    return list(dict.fromkeys(readings))


def _is_wide(text: str) -> bool:
    """Only full-width text is folded, since folding would also turn x² into x2."""
    return any(unicodedata.east_asian_width(character) == "F" for character in text)


def _grade_number(given: Fraction, readings: Sequence[Fraction]) -> Grade:
    if same_number(given, readings[0]):
        return "right"
    return "ambiguous" if any(same_number(given, other) for other in readings[1:]) else "wrong"


def _grade_fields(answer: str, expected: object) -> Grade:
    wanted, given = deciding_fields(expected), json_in(answer)
    if not wanted:
        return "not_comparable"
    if given is None:
        return "unreadable"
    return "right" if wanted.items() <= all_fields(given).items() else "wrong"


def _only_field(answer: str) -> str | None:
    """The decision in a JSON answer, to set against an expected value that is not JSON."""
    structured = json_in(answer)
    if not isinstance(structured, dict):
        return None
    if structured.keys() == {"name", "arguments"}:
        return str(structured["name"])
    fields = deciding_fields(structured)
    return fields.get("answer") or (next(iter(fields.values())) if len(fields) == 1 else None)


def _grade_choice(given: Answer | None, letter: str) -> Grade:
    if given is None or given.kind != "choice":
        return "unreadable"
    return "right" if given.value == letter else "wrong"


async def _grade_formula(given: Answer | None, wanted: str) -> Grade:
    if given is None or given.kind not in ("number", "maths"):
        return "unreadable"
    same = await same_answer(given.value, as_number(wanted) or wanted, given)
    return "unreadable" if same is None else "right" if same else "wrong"


def _grade_label(answer: str, given: Answer | None, wanted: Answer) -> Grade:
    if given is None:
        # With no stated answer, only a reply of one sentence can be said to name it.
        one_sentence = not re.search(r"[.!?\n]\s+\S|\bor\b", answer.strip())
        names_it = one_sentence and named_labels(answer, [wanted.value])
        return "right" if names_it else "unreadable"
    first, second = (_SYNONYMS.get(n := normalise(a.value), n) for a in (given, wanted))
    padded = not given.options and is_short(given.value) and " or " not in first
    same = first == second or (padded and first.endswith((f" is {second}", f" s {second}")))
    return "right" if same else "wrong"
