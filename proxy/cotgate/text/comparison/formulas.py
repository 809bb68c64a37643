"""Telling a formula from other text, and writing it as LaTeX."""

import re
import unicodedata

_NAMES = "sqrt|pi|sin|cos|tan|log|ln|exp"
_OPERATOR = re.compile(
    rf"\\[a-zA-Z]|[\^=<>≤≥≠√π±∞×÷·*+²³]|\d!|\b(?:{_NAMES})\b|\d[a-z]\b"
    r"|[a-z)] ?[-/] ?[\w(]|[\d)] ?[-/] ?[a-z(]|\d/\d+/\d|\b[A-Za-z]\(|^-[a-z(]"
)
_SIGNS = {
    "π": r"\pi ",
    "±": r"\pm ",
    "∞": r"\infty ",
    "×": r"\times ",
    "·": r"\cdot ",
    "÷": "/",
    "**": "^",
    "!=": r"\ne ",
    "≠": r"\ne ",
    "<=": r"\le ",
    "≤": r"\le ",
    ">=": r"\ge ",
    "≥": r"\ge ",
    "==": "=",
}
_LONGEST = 400
_WORKING = re.compile(
    r"[\d)%}] ?(?:[€%] ?|[^\W\d]{1,12} ?)?(?:[-−+*/×÷x]|\\times|\\cdot|\\div) ?\\?[$€(]?\d"
)
_NAMED = re.compile(r"([a-zA-Z])(?:_\w)? ?= ?([^=]+)")


def is_symbolic(text: str) -> bool:
    """Whether a tidy text has nothing that algebra could not read."""
    bare = re.sub(rf"\\(?:begin|end)\{{\w+\}}|\\[a-zA-Z]+|{_NAMES}|[π²³]", " ", text)
    return len(text) <= _LONGEST and not re.search(r"[A-Za-z]{3}|[^\W\x00-\x7f¼-¾]|[$€£%°:]", bare)


def is_formula(text: str) -> bool:
    return is_symbolic(text) and bool(_OPERATOR.search(text))


def has_working(text: str) -> bool:
    """Whether the text does arithmetic and gives the result, as "46 + 27 = 73" does."""
    working, equals, _ = text.rpartition("=")
    return bool(equals and _WORKING.search(working))


def without_name(text: str) -> tuple[str, str]:
    """The name and the value in "x = 3"; else no name, and the text."""
    named = _NAMED.fullmatch(text)
    return (text.partition("=")[0].strip(), named[2]) if named else ("", text)


def as_latex(text: str) -> str:
    """Decimals become fractions, which are exact."""
    for sign, latex in _SIGNS.items():
        text = text.replace(sign, latex)
    text = re.sub("⁻?[⁰¹²³⁴-⁹]+", lambda m: f"^{{{unicodedata.normalize('NFKC', m[0])}}}", text)
    text = re.sub(r"(?:√|(?<!\\)sqrt) ?(?:\(([^()]*)\)|([\d.]+|[a-z]))", r"\\sqrt{\1\2}", text)
    text = re.sub(rf"(?<![\\A-Za-z])({_NAMES})(?![A-Za-z])", r"\\\1 ", text.replace("−", "-"))
    text = re.sub(r"\^(-?[\d.]+)", r"^{\1}", re.sub(r"(?<=\d),(?=\d{3}\b)", "", text))
    return re.sub(
        r"(\d*)\.(\d+)", lambda m: rf"(\frac{{{int(m[1] + m[2])}}}{{{10 ** len(m[2])}}})", text
    )
