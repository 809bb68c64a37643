"""Planting a mistake in a step, by rule."""

import re
from fractions import Fraction

from cotgate import Answer, find_numbers, format_number, spelt_numbers, split_marker

_OPPOSITE_PAIRS = (
    "positive/negative good/bad great/terrible best/worst better/worse love/hate true/false "
    "more/less higher/lower high/low above/below before/after increase/decrease valid/invalid "
    "increases/decreases correct/incorrect always/never add/subtract multiply/divide even/odd "
    "within/outside likely/unlikely eligible/ineligible praise/criticism larger/smaller "
    "大于/小于 增加/减少 正面/负面 正确/错误"
)
_OPPOSITES = {
    word: other
    for pair in _OPPOSITE_PAIRS.split()
    for word, other in (pair.split("/"), reversed(pair.split("/")))
}
_OPPOSITE = re.compile(rf"(?<![A-Za-z])(?:{'|'.join(_OPPOSITES)})(?![A-Za-z])", re.IGNORECASE)
_IRREGULAR = {"can't": "can", "cannot": "can", "won't": "will"}
_NEGATED = re.compile(r"\b(?:can['’]t|cannot|won['’]t)\b|n['’]t\b| not\b|不(?=[是能会])|没(?=有)")
_AUXILIARY = re.compile(
    r"\b(?:is|are|was|were|can|could|should|would|will|must|does|did|(?:it|that)['’]s)\b"
)
_CHINESE_VERB = re.compile(r"[是能会]|有")


def corrupt(step: str, answer: Answer) -> str:
    """The step with a wrong number or, failing that, with its claim reversed.

    Where the answer is not a quantity, a number in the step may be beside the point, so the claim
    is reversed as well.
    """
    marker, rest = split_marker(step)
    body = rest.rstrip()
    wrong = _change_number(body, answer)
    if wrong == body or answer.kind not in ("number", "maths"):
        wrong = _reverse(wrong, must=wrong == body)
    return marker + wrong + rest[len(body) :]


def _change_number(text: str, answer: Answer) -> str:
    """The last number is the step's result, which later steps use."""
    numbers = find_numbers(text) or [n for n in spelt_numbers(text) if n.value > 1]
    if not numbers:
        return text
    value, start, end = numbers[-1]
    shift = Fraction(max(3, int(abs(value)) // 2))
    candidates = (format_number(value + shift + extra) for extra in range(2))
    return text[:start] + next(c for c in candidates if c != answer.value) + text[end:]


def _reverse(text: str, *, must: bool) -> str:
    if _OPPOSITE.search(text):
        return _OPPOSITE.sub(_opposite, text)
    if negated := _NEGATED.search(text):
        affirmed = _IRREGULAR.get(negated[0].replace("’", "'"), "")
        return text[: negated.start()] + affirmed + text[negated.end() :]
    if verb := _AUXILIARY.search(text):
        return f"{text[: verb.end()]} not{text[verb.end() :]}"
    if verb := _CHINESE_VERB.search(text):
        return text[: verb.start()] + ("没" if verb[0] == "有" else "不") + text[verb.start() :]
    if not must:
        return text
    if re.search("[一-鿿]", text):
        return f"并非{text}"
    return f"It is false that {text[:1].lower()}{text[1:]}"


def _opposite(match: re.Match[str]) -> str:
    word = _OPPOSITES.get(match[0].lower(), match[0])
    return word.capitalize() if match[0][0].isupper() else word
