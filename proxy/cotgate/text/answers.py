"""Finding the answer in a reply: a number, a formula, a choice or a label."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from cotgate.text.labels import (
    lettered_options,
    named_labels,
    named_options,
    normalise,
    offered_labels,
)
from cotgate.text.numbers import find_numbers, format_number, spelt_numbers
from cotgate.text.steps import split_steps

Kind = Literal["number", "maths", "choice", "label"]

CUE = re.compile(
    r"(?:\b(?:answer|label|sentiment|category|topic|verdict|decision|classification)"
    r"(?: to (?:the|this|your) \w+)?[*_ ]{0,4}(?:(?:is|would be)\b[*_ ]{0,4}:?|[:=])"
    r"|^#### (?=[-$]{0,2}[\d,.]{1,40}[ \r]{0,4}$)|<answer>|答案[*是为：:]{1,4})[*_\s]{0,8}",
    re.IGNORECASE | re.MULTILINE,
)
_ASKS_QUANTITY = re.compile(
    r"\bhow (?:many|much|long|old|far|fast|tall|high)\b|\b(?:calculate|compute|evaluate|solve)\b"
    r"|\b(?:what|find)\b[^.?\n]{0,80}(?:\d|\b(?:total|sum|number|cost|price|value|average|percent"
    r"|difference|product|area|probability|amount|profit|age|speed))|\d ?[-+*/×] ?\d|多少|几|计算",
    re.IGNORECASE,
)
_LATEX_WORDS = re.compile(r"\\(?:text(?:bf|rm)?|mathrm|mathbf|mbox)\{([^{}]*)\}")
_LATEX_NOISE = re.compile(r"\\[()\[\]]|\\?\$|\*\*|\^\{?\\circ\}?|\\[;! ]|\\left|\\right")
_UNIT = re.compile(r"[\s%°\\]*(?:(?:[^\W\d_]{2,}|[mgsLh一-鿿])[\s/.²³]*+){0,6}+[\s.。!]*")
_FORMULA = re.compile(r"\\[a-z]+|[\^=√π]|\d[a-z]\b|[\w)] ?[+*] ?[\w(]|\d, ?-?\d|\d ?[-/:] ?\d")
_SHORT_WORDS = 4
_LONGEST_STATEMENT = 1000
_OPENING_BOLD = re.compile(r"\*\*([^*\n]{1,80})\*\*[.:]?[ \r]{0,4}(?:\n|$)")
_PLEASANTRY = re.compile(
    r"\W{0,4}(?:(?:sure|certainly|of course|okay|ok|alright|great question)\W{0,4}$"
    r"|let me know|feel free|(?:i )?hope (?:this|that)|would you like|if you (?:have|need|want))",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Answer:
    """`value` is canonical. `start` is where, in the reply, the sentence that gives it begins.

    `options` maps each letter or label on offer to its words.
    """

    kind: Kind
    value: str
    start: int = 0
    options: dict[str, str] = field(default_factory=dict)


def find_answer(text: str, question: str, labels: Sequence[str] = ()) -> Answer | None:
    """The reply's answer; None if it is free-form, or names several.

    `labels` are the possible answers, if known.
    """
    for start, statement, explicit in _statements(text):
        if answer := _interpret(statement, question, labels, explicit=explicit):
            return replace(answer, start=start)
    return None


def boxed(text: str, start: int = 0) -> str | None:
    """What is inside the first \\boxed{} at or after `start`, if it is closed."""
    opening = text.find("\\boxed{", start)
    if opening < 0:
        return None
    depth, inside = 0, opening + len("\\boxed{")
    for brace in re.finditer(r"(?<!\\)[{}]", text[inside - 1 : inside + _LONGEST_STATEMENT]):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return text[inside : inside - 1 + brace.start()]
    return None


def plain(statement: str) -> str:
    """Without LaTeX delimiters, bold marks and a closing full stop."""
    return _LATEX_NOISE.sub("", _LATEX_WORDS.sub(r" \1", statement)).strip(' \t\r\n.。*`"“”')


def as_number(statement: str) -> str | None:
    """The number, if the statement is one number and at most a name and a unit."""
    if len(statement) > _LONGEST_STATEMENT:
        return None
    text = re.sub(r"^(?:[a-zA-Z] ?=|about|approximately|\\approx)\s*", "", plain(statement))
    text = text.lstrip("€£¥ ")
    numbers = find_numbers(text) or spelt_numbers(text)
    if len(numbers) != 1 or numbers[0].start or re.search(r"\\[a-z]", text[numbers[0].end :]):
        return None
    return format_number(numbers[0].value) if _UNIT.fullmatch(text, numbers[0].end) else None


def is_short(statement: str) -> bool:
    return (
        0 < len(statement.split()) <= _SHORT_WORDS and len(statement.encode(errors="replace")) < 48
    )


def is_pleasantry(sentence: str) -> bool:
    """Such as "Sure!" or "Let me know if that helps": neither a step nor an answer."""
    return bool(_PLEASANTRY.match(sentence))


def opening_answer(text: str, question: str, labels: Sequence[str] = ()) -> Answer | None:
    """The answer, if the reply gives it outright before anything else."""
    sentences = _sentences(text)
    statement = _marked_statement(sentences[0][1], opening=True) if sentences else None
    if not statement or re.search(r"[-+*/×÷].{0,200}=", plain(sentences[0][1].partition("\n")[0])):
        return None
    return _interpret(statement, question, labels, explicit=True)


def _sentences(text: str) -> list[tuple[int, str]]:
    """Each one that says something, with where it starts."""
    found, start = [], len(text) - len(text.lstrip())
    for step in split_steps(text):
        if not is_pleasantry(step):
            found.append((start, step))
        start += len(step)
    return found


def _marked_statement(sentence: str, *, opening: bool) -> str | None:
    """What a sentence marks as the answer. Empty if it boxes several."""
    openers = [found.start() for found in re.finditer(r"\\boxed\{", sentence)]
    boxes = {boxed(sentence, start) for start in openers[-4:]} - {None}
    if boxes:
        return boxes.pop() if len(boxes) == 1 else ""
    if cues := list(CUE.finditer(sentence)):
        rest = sentence[cues[-1].end() :][:_LONGEST_STATEMENT].partition("</answer>")[0].strip()
        return (rest if rest.startswith(("\\[", "$$")) else rest.partition("\n")[0]) or None
    bold = _OPENING_BOLD.match(sentence) if opening else None
    return (
        bold[1]
        if bold and re.match(r"\(?[A-J]\b|[-$]?\d+(?![\d.)] ?[A-Z])|(?i:yes|no)$", bold[1])
        else None
    )


def _statements(text: str) -> list[tuple[int, str, bool]]:
    """Where the answer may be, likeliest first: (sentence start, statement, marked as answer)."""
    sentences = _sentences(text)
    marked = []
    for start, sentence in reversed(sentences):
        statement = _marked_statement(sentence, opening=start == sentences[0][0])
        if statement == "":
            return []
        if statement:
            marked.append((start, statement, True))
            break
    if len(sentences) == 1 and is_short(sentences[0][1]):
        return [*marked, (*sentences[0], True)]
    ends = [sentences[-1], sentences[0]] if sentences else []
    return marked + [(*end, False) for end in ends if len(end[1]) <= _LONGEST_STATEMENT]


def _interpret(
    statement: str, question: str, labels: Sequence[str], *, explicit: bool
) -> Answer | None:
    if labels:
        return _one_label(statement, labels)
    if options := lettered_options(question):
        letters = named_options(plain(statement), options)
        if letters:
            return Answer("choice", letters[0], options=options) if len(letters) == 1 else None
    if explicit and (number := as_number(statement)):
        return Answer("number", number)
    counts = re.search(r"\bhow (?:many|much)\b", question, re.IGNORECASE)
    if counts and find_numbers(statement) and not _is_formula(statement):
        return _number_in(statement, question)
    for offered in offered_labels(question):
        # "No" turns up in any prose, so it counts only where a reply opens with it.
        opening = re.split(r"[,.:;!]", statement)[0] if offered == ("yes", "no") else statement
        if (offered != ("yes", "no") or is_short(opening)) and (
            one := _one_label(opening, offered)
        ):
            return one
    if explicit and _is_formula(statement):
        return _worked_number(statement) or Answer("maths", _formula(statement))
    if (explicit or _ASKS_QUANTITY.search(question)) and (found := _number_in(statement, question)):
        return found
    if explicit and is_short(plain(statement)) and normalise(plain(statement)):
        return Answer("label", plain(statement))
    return None


def _one_label(statement: str, labels: Sequence[str]) -> Answer | None:
    named = named_labels(plain(statement), labels)
    options = {label: label for label in labels}
    return Answer("label", named[0], options=options) if len(named) == 1 else None


def _is_formula(statement: str) -> bool:
    text = _formula(statement)
    words = re.findall(r"(?<![\\A-Za-z])[A-Za-z]{4,}", text)
    return bool(_FORMULA.search(text)) and not set(words) - {"sqrt"}


def _formula(statement: str) -> str:
    return re.sub(r"\\[()\[\]]|\\?\$", "", statement).strip(" \t\r\n.。*`")


def _worked_number(statement: str) -> Answer | None:
    working, equals, result = plain(statement).rpartition("=")
    number = as_number(result) if equals and not re.search(r"\b[a-z]\b|\d[a-z]", working) else None
    return Answer("number", number) if number else None


def _number_in(sentence: str, question: str) -> Answer | None:
    """The result in a sentence such as "So after 3 days she has 9 * 2 = 18 eggs"."""
    bold = re.findall(r"\*\*([^*]+)\*\*", sentence)
    if len(bold) == 1 and (number := as_number(bold[0])):
        return Answer("number", number)
    text = plain(sentence)
    if "=" in text:
        text = text.rpartition("=")[2]
    values = {number.value for number in find_numbers(text)}
    if len(values) > 1:
        values -= {number.value for number in find_numbers(question)}
    if len(values) != 1 or re.search(r"\\(?!d?frac|%)[a-z]|\^", text):
        return None
    return Answer("number", format_number(values.pop()))
