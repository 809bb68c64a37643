"""A stretch of text that may be a trace, and which of its closing marks is the real one."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from cotgate.text.delimiters import Family
from cotgate.text.mentions import Use


class Close(NamedTuple):
    start: int
    mark: str
    use: Use
    enclosed: bool


@dataclass(slots=True)
class Block:
    """A stretch that is a trace, or may be one. `held` is the part of it that is undecided.

    Its `basis` is its opening: a `sure` or an `unsure` one, one that is `fenced` as code, or one
    that the `template` may have written. `stray` text has none, and is answer unless it is closed.
    `fence` is one that began the reply, just before the opening. The doubt ends when `size` reaches
    `held_until`, if that is set.
    """

    basis: Literal["sure", "unsure", "fenced", "template", "stray"]
    family: Family | None = None
    opening: str = ""
    before: str = ""
    held: list[str] = field(default_factory=list)
    size: int = 0
    closes: list[Close] = field(default_factory=list)
    nested: set[Family] = field(default_factory=set)
    fence: str = ""
    held_until: int | None = None


def last_close(closes: list[Close], least: Use) -> Close | None:
    return next((close for close in reversed(closes) if close.use >= least), None)


def real_close(closes: list[Close], *, cut: bool) -> Close | None:
    """In doubt the last, since that keeps text private. A text that was cut may have none."""
    if last_close(closes, Use.SURE):
        return last_close(closes, Use.LIKELY)
    if last_close(closes, Use.LIKELY):
        return last_close(closes, Use.UNSURE)
    return None if cut else last_close(closes, Use.MENTIONED)
