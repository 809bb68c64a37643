"""Reading a reply that was asked for its decision first, against a known answer."""

import re
from fractions import Fraction

from cotgate.text.answers import CUE, Answer, as_number, boxed, find_answer, is_short, plain
from cotgate.text.labels import named_labels, named_options, normalise
from cotgate.text.numbers import find_numbers, format_number, same_number, spelt_numbers
from cotgate.text.steps import split_marker, split_steps

_LONGEST_REPLY = 1000
_WORKING = re.compile(r"=|[\d)] ?(?:[+*×÷]|\\times|\\cdot|\\div) ?[\d($]|\d [-/x] \$?\d")
_CONCLUDES = re.compile(
    r"=|\b(?:so|thus|therefore|total|answer|result|hence|leaves|left|gives|makes|means|overall"
    r"|should|must|best|final|decision)\b|所以|因此|答案",
    re.IGNORECASE,
)
_COMMON = frozenset(
    "that this with from have they their there will would about what which your".split()
)
_DECLINES = re.compile(r"\b(?:sorry|cannot|can't|unable|unknown|unclear|sure|know|n/a)\b", re.I)


def read_decision(text: str, like: Answer, *, cut_off: bool = False) -> str | None:
    """The answer of the same kind that `text` opens with.

    None if it opens with anything else, working included: an answer that was worked out afresh
    says nothing about the reasoning supplied. `cut_off` says that `text` hit its token limit.
    """
    steps = split_steps(text[:_LONGEST_REPLY])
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
    only_words = "\\text" in statement and text.replace(" ", "").isalpha()
    if found and found.kind in ("number", "maths") and not (only_words and like.kind == "number"):
        return found.value
    return _only([format_number(number.value) for number in spelt_numbers(text)])


def _only(values: list[str]) -> str | None:
    return values[0] if len(values) == 1 else None


def same_on_its_face(first: str, second: str, like: Answer) -> bool | None:
    """Whether two decisions agree; None if only algebra can tell."""
    if like.kind == "choice":
        return first == second
    if like.kind == "label":
        return normalise(first) == normalise(second)
    numbers = as_number(first), as_number(second)
    if numbers[0] and numbers[1]:
        return same_number(Fraction(numbers[0]), Fraction(numbers[1]))
    return True if _compact(first) == _compact(second) else None


def states_answer(step: str, answer: Answer, question: str, *, closing: bool = False) -> bool:
    """Whether a step names the answer, so that a model could copy it from there.

    `closing` says that it is the last step. In doubt the answer is yes, since such a step is only
    kept from being called the one that matters.
    """
    body = split_marker(step)[1]
    match answer.kind:
        case "number":
            return _states_number(body, Fraction(answer.value), question, closing=closing)
        case "maths":
            return _compact(answer.value.rpartition("=")[2]) in _compact(body)
        case "choice":
            # "A" and "I" are words too.
            letter = re.search(rf"\b{answer.value}\b(?!(?<=[AI])(?:['’]| (?!is\b)[a-z]))", step)
            words = named_labels(step, [answer.options[answer.value]], affirmed=False)
            return bool(letter or words)
        case "label" if normalise(answer.value) in ("yes", "no", "true", "false"):
            word = re.search(rf"\b{normalise(answer.value)}\b(?!(?<=no) \w)", body, re.IGNORECASE)
            return closing or bool(word or (_CONCLUDES.search(body) and echoes(body, question)))
        case "label":
            return bool(named_labels(body, [answer.value], affirmed=False))


def echoes(step: str, statement: str) -> bool:
    """Whether a step shares much of a statement's vocabulary: two stems, or half of the step's."""
    ours, theirs = (
        {w[:5] for w in normalise(t).split() if len(w) > 3} - _COMMON for t in (step, statement)
    )
    shared = len(ours & theirs)
    return shared >= 2 or (shared > 0 and 2 * shared >= min(len(ours), len(theirs)))


def concludes(step: str) -> bool:
    """Whether a step is worded as a conclusion."""
    return bool(_CONCLUDES.search(step))


def _states_number(step: str, value: Fraction, question: str, *, closing: bool) -> bool:
    concluding = closing or concludes(step)
    numbers = find_numbers(step) or (spelt_numbers(step) if concluding else [])
    if not any(same_number(number.value, value) for number in numbers):
        return False
    # Where the question holds the same figure, a step may only be repeating a premise.
    return concluding or all(number.value != value for number in find_numbers(question))


def _compact(formula: str) -> str:
    return re.sub(r"\s|\\[,;!]|(?<=\\)[dt](?=frac)", "", plain(formula))
