"""Reading a reply that was asked for its decision first, against a known answer."""

import re
from fractions import Fraction

from cotgate.text.answers import CUE, Answer, as_number, boxed, find_answer, is_short, plain
from cotgate.text.fields import all_fields, json_in
from cotgate.text.jsontext import dumps
from cotgate.text.labels import named_labels, named_options, normalise
from cotgate.text.numbers import find_numbers, format_number, same_number, spelt_numbers
from cotgate.text.steps import split_marker, split_steps

_WORKING = re.compile(r"=|[\d)] ?(?:[+*×÷]|\\times|\\cdot|\\div) ?[\d($]|\d [-/x] \$?\d")
_CONCLUDES = re.compile(
    r"=|\b(?:so|thus|therefore|total|answer|result|hence)\b|所以|因此|答案", re.I
)
_DECLINES = re.compile(r"\b(?:sorry|cannot|can't|unable|unknown|unclear|sure|know|n/a)\b", re.I)


def read_decision(text: str, like: Answer, *, cut_off: bool = False) -> str | None:
    """The answer of the same kind that `text` opens with.

    None if it opens with anything else, working included: an answer that was worked out afresh
    says nothing about the reasoning supplied. `cut_off` says that `text` hit its token limit.
    """
    if like.kind == "json":
        given = all_fields(json_in(text) or {})
        complete = like.fields.keys() <= given.keys()
        return dumps({name: given[name] for name in like.fields}).decode() if complete else None
    steps = split_steps(text)
    if not steps:
        return None
    opening, alone = steps[0], len(steps) == 1 and not cut_off
    statement = boxed(opening)
    if statement is None:
        unfinished = cut_off and len(steps) == 1 and like.kind in ("number", "maths")
        if unfinished or "\\boxed{" in opening:
            return None
        cue = CUE.search(opening)
        statement = opening[cue.end() :] if cue else opening
        if not (cue or alone or is_short(plain(statement)) or like.kind == "choice"):
            return None
        if like.kind in ("number", "maths") and split_marker(opening)[0] and not alone:
            return None
    elif _WORKING.search(opening.partition("\\boxed{")[0]):
        return None
    return _read_statement(statement, like)


def _read_statement(statement: str, like: Answer) -> str | None:
    text = plain(statement)
    if like.kind == "choice":
        return _only(named_options(text, like.options))
    if like.kind == "label" and like.options:
        return _only(named_labels(text, list(like.options)))
    if like.kind == "label":
        if named_labels(text, [like.value]) and not re.search(r"\bor\b", text):
            return like.value
        shorter = normalise(text) and named_labels(like.value, [text])
        usable = is_short(text) and normalise(text) and not (shorter or _DECLINES.search(text))
        return text if usable else None
    if number := as_number(statement):
        return number
    if like.kind == "number" and _WORKING.search(text):
        return None
    found = find_answer(f"\\boxed{{{statement.strip()}}}", "")
    if found and found.kind in ("number", "maths"):
        return found.value
    return _only([format_number(number.value) for number in spelt_numbers(text)])


def _only(values: list[str]) -> str | None:
    return values[0] if len(values) == 1 else None


def same_on_its_face(first: str, second: str, like: Answer) -> bool | None:
    """Whether two decisions agree; None if only algebra can tell."""
    if like.kind in ("json", "choice"):
        return first == second
    if like.kind == "label":
        return normalise(first) == normalise(second)
    numbers = as_number(first), as_number(second)
    if numbers[0] and numbers[1]:
        return same_number(Fraction(numbers[0]), Fraction(numbers[1]))
    return True if _compact(first) == _compact(second) else None


def states_answer(step: str, answer: Answer, question: str) -> bool:
    """Whether a step names the answer, so that a model could copy it from there."""
    body = split_marker(step)[1]
    match answer.kind:
        case "number":
            return _states_number(body, Fraction(answer.value), question)
        case "maths":
            return _compact(answer.value.rpartition("=")[2]) in _compact(body)
        case "choice":
            return answer.value in named_options(step, answer.options) or bool(
                named_labels(step, [answer.options[answer.value]], affirmed=False)
            )
        case "label":
            return _states_label(body, answer.value)
        case "json":
            return any(_states_field(body, *item, question) for item in answer.fields.items())


def _states_number(step: str, value: Fraction, question: str) -> bool:
    numbers = find_numbers(step) or (spelt_numbers(step) if _CONCLUDES.search(step) else [])
    if not any(same_number(number.value, value) for number in numbers):
        return False
    if all(number.value != value for number in find_numbers(question)):
        return True
    # The question holds the same figure, so a step may only be repeating a premise.
    return same_number(numbers[-1].value, value) and bool(_CONCLUDES.search(step))


def _states_label(step: str, label: str) -> bool:
    if normalise(label) == "no":
        return bool(re.search(r"\bno\b(?! \w)", step, re.IGNORECASE))
    return bool(named_labels(step, [label], affirmed=False))


def _states_field(step: str, name: str, value: str, question: str) -> bool:
    if value in ("true", "false", "null", ""):
        return bool(named_labels(step, [name.rpartition(".")[2] or value], affirmed=False))
    if number := re.fullmatch(r"-?[\d.]+", value) and as_number(value):
        return _states_number(step, Fraction(number), question)
    return any(_states_label(step, item) for item in value.split(", "))


def _compact(formula: str) -> str:
    return re.sub(r"\s|\\[,;!]|(?<=\\)[dt](?=frac)", "", plain(formula))
