"""Telling a mark that is being used from one that is being talked about, by what surrounds it."""

import re
from enum import IntEnum

BEFORE = 8
_NOUNS = (" tag", " block", " token", " and ", " or ")
AFTER = max(map(len, _NOUNS))
_QUOTES = tuple("`'\"”’」")
_OPENING_QUOTE = re.compile(r"(?:(?:\A|[\s(\[*:])[`'\"]+|[“‘「])\Z")
_MID_SENTENCE = re.compile(r"(?:[^.!?。\s] +|[(/]|\.\.\.|…)\Z")
_INTRODUCED = re.compile(r":\s*\Z")
_SENTENCE_GOES_ON = re.compile(r" [a-z]|[.,;:)?!]")
_STRING_TOKENS = re.compile(r'\\.?|"', re.DOTALL)


class Use(IntEnum):
    """How surely a mark does its job."""

    QUOTED = 0
    MENTIONED = 1
    UNSURE = 2
    LIKELY = 3
    SURE = 4


def may_be_quoted(before: str) -> bool:
    return _OPENING_QUOTE.search(before) is not None


def use_of_closing(before: str, after: str) -> Use:
    quote, goes_on = may_be_quoted(before), _SENTENCE_GOES_ON.match(after)
    if quote and after.startswith(_QUOTES):
        return Use.QUOTED
    if quote or _MID_SENTENCE.search(before):
        glued = after[:1].isalnum() and not quote
        return Use.MENTIONED if goes_on else Use.LIKELY if glued else Use.UNSURE
    if goes_on or (_INTRODUCED.search(before) and after != "\n\n" and after[:1].isspace()):
        return Use.UNSURE
    odd = before.endswith(" ") or _INTRODUCED.search(before) or after.startswith((" ", *_QUOTES))
    return Use.LIKELY if odd else Use.SURE


def settles_closing(after: str) -> bool:
    """Whether no further text could change `use_of_closing`."""
    return len(after) > 1 or after not in ("", " ", "\n")


def use_of_opening(before: str, after: str) -> Use:
    if may_be_quoted(before):
        return Use.QUOTED
    if not before.endswith((" ", "(")):
        return Use.SURE
    return Use.MENTIONED if after.startswith(_NOUNS) else Use.UNSURE


def settles_opening(before: str, after: str) -> bool:
    spaced = before.endswith((" ", "("))
    return not (spaced and any(noun.startswith(after) and noun != after for noun in _NOUNS))


class JsonStrings:
    """Follows text that arrives in pieces, to say whether it is inside a JSON string."""

    def __init__(self) -> None:
        self.inside = False
        self._escaping = False
        self._last = ""

    def read(self, text: str) -> None:
        start, self._escaping = int(self._escaping), self._escaping and not text
        position = 0
        for token in _STRING_TOKENS.finditer(text, start):
            self._last = text[position : token.start()].rstrip()[-1:] or self._last
            if token[0] == '"':
                self.inside = not self.inside and self._last in ("{", "[", ",", ":")
            self._escaping, self._last, position = token[0] == "\\", token[0][-1], token.end()
        self._last = text[position:].rstrip()[-1:] or self._last
