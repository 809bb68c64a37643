"""Whether an answer means the same as the expected one."""

import asyncio
import re
from dataclasses import replace
from fractions import Fraction
from typing import Any, Literal

from cotgate.llm.decisions import compare_decisions
from cotgate.text.comparison.phrases import word_count
from cotgate.text.comparison.terms import CALCULATOR_NOTE, readings, tidy
from cotgate.text.decision import Decision
from cotgate.text.extraction.finder import find_decision
from cotgate.text.extraction.sentences import kind_of, sentences_of
from cotgate.text.extraction.structures import StructureReader
from cotgate.text.fields import json_in, leaves
from cotgate.text.labels import named_labels
from cotgate.text.numbers import format_number
from cotgate.text.question import DecimalMark, Question

Grade = Literal["right", "wrong", "unreadable", "ambiguous", "not_comparable"]
"""What `grade` returns. Its description says when each applies."""

_CELL = re.compile(
    r"(?P<open>\()?(?P<sign>[-+])?[$€£¥]?(?P<digits>\d(?:[\d.,' ]{0,40}\d)?) ?[$€£¥%]?"
    r"(?P<close>(?(open)\)|-?))"
)
_NO_VALUE = re.compile(r"nan|-?inf(?:inity)?|n/a|null", re.IGNORECASE)
_GRADES: dict[bool | None, Grade] = {True: "right", False: "wrong", None: "unreadable"}


async def grade(answer: str, expected: str, question: str, decimal: DecimalMark | None) -> Grade:
    """Whether a reply's text gives the `expected` answer to `question`, by rule and with no model.

    The result is `right` or `wrong`; `unreadable` if rules find no answer or can't compare it;
    `ambiguous` if it is right only on a less usual reading of `expected`; or `not_comparable` if
    `expected` is no value, or is prose that the answer does not match.

    `decimal` is the decimal mark that `expected` is written with, or None if that is not known.
    """
    answer = re.sub(CALCULATOR_NOTE, "", answer)
    # A scale that the question itself counts in is no part of the answer.
    if counted := re.search(r"(?i)how many (dozen|hundred|thousand|[mb]illion)", question):
        answer = re.sub(rf"(?i)(?<=\d) {counted[1]}s?\b", "", answer)
    asked = Question(question, reply=answer)
    if tidy(answer).casefold() == tidy(expected).casefold() and not re.search(r"\d|^..$", expected):
        return "right"
    if _NO_VALUE.fullmatch(expected) and not named_labels(question, [expected]):
        return "not_comparable"
    key, *other_readings = await asyncio.to_thread(_keys, expected, asked, decimal)
    given = await asyncio.to_thread(_given, answer, key, asked)
    if given is None:
        return "not_comparable" if key.kind == "prose" else "unreadable"
    same = await compare_decisions(key, given, asked, lenient=True)
    if key.kind == "prose" and not same:
        return "not_comparable"
    for other in other_readings if not same else ():
        if await compare_decisions(other, given, asked, lenient=True):
            return "ambiguous"
    if same is None and key.fields and not key.fields.keys() <= given.leaves.keys():
        return "wrong"
    return _GRADES[same]


def number_readings(text: str, decimal: DecimalMark | None) -> list[Fraction]:
    """What a number from a spreadsheet may mean, the usual meaning first."""
    cell = _CELL.fullmatch(tidy(text))
    if cell is None:
        return []
    values = readings(cell["digits"], decimal_comma=decimal == "comma")[: 1 if decimal else None]
    if not (cell["close"] or cell["sign"] == "-"):
        return values
    # "(2)" is an accountant's -2, or the second of some options.
    return [-value for value in values] + (values if cell["open"] else [])


def _keys(expected: str, asked: Question, decimal: DecimalMark | None) -> list[Decision]:
    """Each thing that `expected` may mean, the usual one first."""
    if values := number_readings(expected, decimal):
        percent = "%" * ("%" in tidy(expected))
        return [Decision("number", _unmistakable(value) + percent) for value in values]
    structured = json_in(expected)
    if isinstance(structured, dict):
        found = StructureReader(asked, reasoned=True).in_json(structured)
        return [found or Decision("prose", expected)]
    whole = Decision(kind_of(expected, asked), expected)
    plain = whole.is_short and not re.search(r"[:：#]|\n", expected)
    return [whole if plain else find_decision(expected, asked, reasoned=True) or whole]


def _unmistakable(value: Fraction) -> str:
    """With three decimals it could be read as thousands, in the language of some answer."""
    written = format_number(value)
    return written + "0" * bool(re.search(r"\.\d{3}$", written))


def _given(answer: str, key: Decision, asked: Question) -> Decision | None:
    """The answer's decision, in the form that the key has."""
    if key.kind == "code" and (found := find_decision(answer, asked)):
        return found
    found = find_decision(answer, asked, reasoned=True)
    if key.is_quantity and not (found and (found.is_quantity or found.fields)):
        found = find_decision(answer, replace(asked, counts=True), reasoned=True)
    if found and key.kind == found.kind == "number" and not re.search(r"[,，]", key.text):
        # In "9 eggs, she makes $18" the first clause is still working.
        clause = re.split(r"(?:, |，)(?!and |or |\W?\d)", found.text)[-1]
        last = find_decision(clause, replace(asked, counts=True)) if clause != found.text else None
        found = last if last and last.is_quantity else found
    if key.fields:
        return replace(found, kind=key.kind, fields={}) if found and found.fields else None
    if found and found.fields:
        return _only_field(found, json_in(answer))
    if found and (found.is_short or key.kind == "prose"):
        return found
    # With no stated answer, only a reply of one sentence can be said to name it.
    alone = len(sentences_of(answer)) == 1 and not re.search(r"\bor\b", answer)
    if key.kind == "label" and alone and named_labels(answer, [key.text]):
        return key
    return Decision("prose", answer) if word_count(key.text) > 1 and alone else None


def _only_field(found: Decision, value: Any) -> Decision | None:
    """The one decision in a structure, to set against an expected value that is none."""
    fields = dict(found.fields)
    if isinstance(value, dict) and value.keys() == {"name", "arguments"}:
        fields = dict(leaves(value["name"]))
    chosen = [fields[name] for name in ("answer", "tool") if name in fields] or [*fields.values()]
    if len(chosen) != 1:
        return None
    (leaf,) = chosen
    text = f"[{', '.join(map(str, leaf))}]" if isinstance(leaf, list) else str(leaf)
    return Decision(
        "label", _unmistakable(Fraction(text)) if type(leaf) is float and leaf - leaf == 0 else text
    )
