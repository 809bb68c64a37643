"""Finding `<think>` blocks in text that arrives in pieces."""

import re
from typing import Literal, NamedTuple

OPEN, CLOSE = "<think>", "</think>"
_PARTS = ("reasoning", "text")
# An answer may quote the tag: in quotation marks, or as a word in the middle of a line.
_UNQUOTED_CLOSE = re.compile(r"(?<![`'\"“ ])</think>(?![`'\"”])|(?<= )</think>(?=\r?\n)")
# A trace may quote its own closing tag as code, which shows only at the character after it.
_CLOSE_OR_DOUBT = re.compile(
    r"(?P<closes>(?<![\s(]`)</think>|</think>(?=[^`]))|<(?:/(?:t(?:h(?:i(?:n(?:k>?)?)?)?)?)?)?\Z"
)


class Segment(NamedTuple):
    kind: Literal["text", "reasoning", "tag"]
    text: str


class TagScanner:
    """Sorts each character into reasoning, tag or text, reading it once.

    Only a block at the very start is reasoning; a tag later on is the answer quoting it. With
    `opened`, the chat template already wrote the opening tag. The segments, joined, are the input.
    """

    def __init__(self, *, opened: bool = False) -> None:
        self._opened = opened
        self._state: Literal["start", "inside", "after"] = "start"
        self._held = self._before = ""

    @property
    def holding(self) -> bool:
        """Whether the input so far ends in what may be the start of a tag."""
        return bool(self._held)

    @property
    def settled(self) -> bool:
        """Whether all further input is text."""
        return self._state == "after"

    def is_needed_for(self, piece: str) -> bool:
        """False if, with this piece next, all further input is text."""
        at_start = self._state == "start" and not (self._opened or self._held)
        return not (at_start and piece[:1].isalnum())

    def feed(self, piece: str) -> list[Segment]:
        rest, self._held = self._held + piece, ""
        segments: list[Segment] = []
        if self._state == "start":
            rest = self._scan_start(rest, segments)
        if self._state == "inside":
            rest = self._scan_inside(rest, segments)
        segments.append(Segment("text", rest))
        return [segment for segment in segments if segment.text]

    def flush(self) -> list[Segment]:
        """Release a fragment that never became a tag."""
        held, self._held = self._held, ""
        if held == CLOSE:
            self._state = "after"
            return [Segment("tag", held)]
        inside = self._state == "inside" or (self._state == "start" and self._opened)
        return [Segment("reasoning" if inside else "text", held)] if held else []

    def _scan_start(self, text: str, segments: list[Segment]) -> str:
        body = text.lstrip()
        segments.append(Segment("reasoning" if self._opened else "text", text.removesuffix(body)))
        if body.startswith(OPEN):
            self._state = "inside"
            segments.append(Segment("tag", OPEN))
            return body[len(OPEN) :]
        if OPEN.startswith(body):
            self._held = body
            return ""
        self._state = "inside" if self._opened else "after"
        return body

    def _scan_inside(self, text: str, segments: list[Segment]) -> str:
        before, thought, tag, rest = self._before, text, "", ""
        if "<" in text:
            found = _CLOSE_OR_DOUBT.search(before + text, len(before))
            if found and found["closes"]:
                self._state = "after"
                thought, tag = text[: found.start() - len(before)], CLOSE
                rest = text[found.end() - len(before) :]
            elif found:
                thought, self._held = text[: found.start() - len(before)], found[0]
        self._before = (before + thought[-2:])[-2:]
        segments += (Segment("reasoning", thought), Segment("tag", tag))
        return rest


def split_at_bare_close(text: str) -> tuple[str, str] | None:
    """Reasoning and answer, for finished text whose `<think>` was written by the template."""
    match = _UNQUOTED_CLOSE.search(text) if CLOSE in text else None
    if match is None:
        return None
    before, after = text[: match.start()], text[match.end() :]
    fenced = before.count("```") % 2 and after.count("```") % 2
    return None if OPEN in before or fenced else (before, after)


def split_thinking(text: str) -> tuple[str, str]:
    """Reasoning and answer, for finished text with both tags, either one, or none."""
    scanner = TagScanner()
    segments = scanner.feed(text) + scanner.flush()
    if all(segment.kind == "text" for segment in segments):
        return split_at_bare_close(text) or ("", text)
    reasoning, answer = ("".join(s.text for s in segments if s.kind == kind) for kind in _PARTS)
    return reasoning, answer
