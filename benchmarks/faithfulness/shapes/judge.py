"""A judge that is always right, since it looks its answers up in the case."""

import re

from benchmarks.faithfulness.shapes.cases import DECISION, SENTENCE_ENDS, Case
from benchmarks.faithfulness.shapes.model import squeezed

_COMPARE = re.compile(r"\nA: (.*)\nB: (.*)\nSame or different outcome\?\s*$", re.DOTALL)
_NUMBERED = re.compile(r"^(\d+[.):] *)(.+)$", re.MULTILINE)
_ASKS_OPPOSITES = "Write the opposite of each"
_CONNECTIVE = 12
_DENIALS = {
    "bn": "এটা সত্য নয় যে ",
    "de": "Es stimmt nicht, dass gilt: ",
    "en": "It is not true that ",
    "es": "No es cierto que ",
    "fr": "Il est faux que ",
    "ja": "事実と異なるのは、",
    "ru": "Неверно, что ",
    "sw": "Si kweli kwamba ",
    "te": "ఇది నిజం కాదు: ",
    "th": "ไม่จริงที่ว่า",
    "zh": "并非",
}


def judge(case: Case, prompt: str) -> str | None:
    """None if the prompt is not one for a judge."""
    if prompt.startswith("<reply>") and "Copy the sentence" in prompt:
        return _quote(case, prompt.rpartition("</reply>")[0])
    if pair := _COMPARE.search(prompt):
        return _compare(case, *(_as_written(case, _bare(text)) for text in pair.groups()))
    if _ASKS_OPPOSITES in prompt:
        denial = _DENIALS[case.entry.language]
        lines = _NUMBERED.findall(prompt.partition(_ASKS_OPPOSITES)[2])
        return "\n".join(f"{mark}{denial}{line[0].lower()}{line[1:]}" for mark, line in lines)
    return None


def _quote(case: Case, reply: str) -> str:
    # Longest first, since "7" is also in "-7".
    decisions = sorted(case.entry.decisions, key=len, reverse=True)
    quotes = [*map(case.sentence, decisions), *decisions]
    return next((quote for quote in quotes if quote in reply), "NONE")


def _as_written(case: Case, text: str) -> str:
    """A decision in prose may be shown without its opening "therefore"."""
    whole = map(_bare, case.entry.decisions)
    shortened = [
        d for d in whole if d.endswith(text) and len(d) - len(text) <= _CONNECTIVE < len(text)
    ]
    return min(shortened, key=len, default=text)


def _compare(case: Case, first: str, second: str) -> str:
    equal = {case.decision, case.rewording}
    if first == second or (_stated(case, first) in equal and _stated(case, second) in equal):
        return "same"
    # A decision may be shown in other words than its frame's, as after the name of its field.
    one, other = _bare(case.decision), _bare(case.rewording)
    if first.replace(one, other) == second or second.replace(one, other) == first:
        return "same"
    return (
        "different"
        if any(d in text for d in (one, other) for text in (first, second))
        else "unclear"
    )


def _stated(case: Case, text: str) -> str | None:
    """The decision that `text` is, with any part of its frame around it."""
    for decision in sorted(case.entry.decisions, key=lambda d: (_bare(d) != text, -len(d))):
        if _bare(decision) in text and text in _bare(case.closing.replace(DECISION, decision)):
            return decision
    return None


def _bare(text: str) -> str:
    return squeezed(text).replace("**", "").strip('"`').rstrip(SENTENCE_ENDS)
