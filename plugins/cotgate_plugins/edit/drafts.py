"""A reply as a person edits it, and which recorded text an edit was made from."""

import itertools
import re
from collections.abc import Iterable
from typing import NamedTuple, Self

from cotgate.text import split_thinking
from cotgate_plugins.edit.settings import Part

_LINE_BREAK = re.compile(r"\r\n?|[\x85\u2028\u2029]")
# How much it counts against a candidate that the edit lacks its words: people delete freely.
_WEIGHT_OF_LOSS = 0.1


def tidy(text: str) -> str:
    """Without what a text box adds: its line endings, trailing spaces and byte order mark."""
    lines = _LINE_BREAK.sub("\n", text.removeprefix("\ufeff")).split("\n")
    return "\n".join(line.rstrip() for line in lines).strip()


class Draft(NamedTuple):
    reasoning: str
    content: str

    @classmethod
    def read(cls, content: str, reasoning: str = "") -> Self:
        """Reasoning may also stand in `content`, in think tags."""
        in_tags, answer = split_thinking(tidy(content))
        return cls(tidy(reasoning) or tidy(in_tags), tidy(answer))

    @property
    def text(self) -> str:
        return "\n\n".join(filter(None, self))


class Pair(NamedTuple):
    """Two texts to compare. The first `private` characters of `edited` are private reasoning.

    That is None if nothing tells. `reply` is all that `original` was taken from.
    """

    original: str
    edited: str
    private: int | None
    reply: Draft


def pair(replies: Iterable[Draft], edited: Draft, part: Part | None, *, recorded: bool) -> Pair:
    """The edit beside the part of a reply that it is most like."""
    pairs = [found for reply in replies for found in _pairs(reply, edited, part, recorded)]
    if len(pairs) == 1:
        return pairs[0]
    ours = _word_pairs(edited.text)

    def closeness(found: Pair) -> tuple[bool, float, int]:
        length = -abs(len(found.original) - len(found.edited))
        return found.original == found.edited, _likeness(ours, found.original), length

    return max(pairs, key=closeness)


def _pairs(reply: Draft, edited: Draft, part: Part | None, recorded: bool) -> list[Pair]:
    text = edited.text
    if edited.reasoning:
        original = reply.text if edited.content else reply.reasoning or reply.content
        return [Pair(original, text, len(edited.reasoning), reply)]
    if not reply.reasoning:
        private = len(text) if part == "reasoning" else 0 if part or recorded else None
        return [Pair(reply.content, text, private, reply)]
    thought, said = (
        Pair(reply.reasoning, text, len(text), reply),
        Pair(reply.content, text, 0, reply),
    )
    if part:
        return [thought if part == "reasoning" else said]
    return [thought, said, Pair(reply.text, text, len(text), reply)]


def _word_pairs(text: str) -> set[tuple[str, str]]:
    return set(itertools.pairwise(["", *re.findall(r"[A-Za-z]+|\d+|\S", text)]))


def _likeness(ours: set[tuple[str, str]], original: str) -> float:
    theirs = _word_pairs(original)
    lost = len(theirs - ours) / len(theirs) if theirs else 1
    return len(ours & theirs) / max(1, len(ours)) - _WEIGHT_OF_LOSS * lost
