"""Telling a mark that is being used from one that is being talked about, by what surrounds it."""

import re
from enum import IntEnum

BEFORE = 8
_NOUNS = (" tag", " block", " token", " and ", " or ")
AFTER = 24
_THINKING_ON = (
    *("wait,", "wait.", "wait!", "but wait", "no, wait", "oh wait", "oh, wait", "hold on", "oops"),
    *("hmm", "hm,", "hm.", "actually,", "alternatively", "okay, so", "okay, let", "the user "),
    *("let me think", "let me re", "let me check", "let me double", "let me verify"),
    *("i need to", "i should", "we need to", "等等", "等一下", "不对", "嗯"),
)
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
    """Whether no further text could change what is made of a closing mark."""
    words = after.lstrip().lower()
    return len(after) >= AFTER or not any(w.startswith(words) and w != words for w in _THINKING_ON)


def thinks_on(after: str) -> bool:
    """Whether the text after a closing mark begins as thoughts do, and answers seldom."""
    return after.lstrip().lower().startswith(_THINKING_ON)


def is_line_of_text(before: str, after: str) -> bool:
    """Whether a mark is one line among others. Most templates put a blank line after their own."""
    line_break = after.startswith(("\n", "\r\n"))
    return before.endswith("\n") and line_break and not after.startswith(("\n\n", "\r\n\r\n"))


def use_of_opening(before: str, after: str) -> Use:
    if may_be_quoted(before):
        return Use.QUOTED
    if not before.endswith((" ", "(")):
        # In a path, such as <scratchpad>/notes.txt, it is a placeholder.
        return Use.UNSURE if after.startswith("/") else Use.SURE
    return Use.MENTIONED if after.startswith(_NOUNS) else Use.UNSURE


def settles_opening(before: str, after: str) -> bool:
    spaced = before.endswith((" ", "("))
    unfinished = spaced and any(noun.startswith(after) and noun != after for noun in _NOUNS)
    return bool(after) and not unfinished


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
