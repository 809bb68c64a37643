"""Putting a correction in bold, where that can't be taken for part of code or a formula."""

import re
from typing import NamedTuple

from cotgate.text import UNSPACED, split_marker
from cotgate_plugins.edit import prompts
from cotgate_plugins.edit.diff import Step
from cotgate_plugins.edit.layout import Layout, Span

_OPERATORS = tuple("-+*/×÷=^<>≤≥≈")
_PIECE = re.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}]+")


class Splice(NamedTuple):
    """`text` takes the place of a span."""

    start: int
    end: int
    text: str


def bold(text: str) -> str:
    return f"**{text}**"


def emphasise(layout: Layout, step: Step, changed: Span) -> list[Splice]:
    """Bold marks around the change, or else a note after it."""
    blocks = [span for span in layout.literals.touching(*changed) if span.block]
    if blocks:
        return [Splice(blocks[-1].end, blocks[-1].end, f"\n{bold(prompts.BLOCK_CORRECTED)}\n")]
    body = step.start + len(split_marker(step.text)[0])
    # A word that was taken out leaves nothing of its own to mark.
    wanted = changed if changed.start < changed.end and changed.end > body else Span(body, step.end)
    start, end = _widened(layout, Span(body, step.end), wanted)
    marked = layout.text[start:end]
    in_bold = layout.text.count("**", step.start, start) % 2
    if not marked or in_bold or re.search(r"\*\*|\n|^\*|\*$", marked):
        last = layout.literals.touching(step.end - 1, step.end)
        at, gap = (last[-1].end, "\n") if last and last[-1].block else (step.end, " ")
        return [Splice(at, at, gap + bold(prompts.CORRECTED))]
    return [Splice(start, start, "**"), Splice(end, end, "**")]


def _widened(layout: Layout, body: Span, wanted: Span) -> Span:
    """To whole words, whole formulas and whole inline code."""
    units: list[Span] = []
    for piece in _PIECE.finditer(layout.text, *body):
        last = units[-1] if units else None
        joined = last and (
            piece[0].startswith(_OPERATORS)
            or layout.text[last.end - 1] in _OPERATORS
            or "x" in (piece[0], layout.text[last.end - 2 : last.end].lstrip())
            or layout.literals.touching(piece.start(), piece.start())
        )
        if last and joined:
            units[-1] = Span(last.start, piece.end())
        else:
            units.append(Span(*piece.span()))
    touched = [unit for unit in units if unit.start < wanted.end and unit.end > wanted.start]
    return Span(touched[0].start, touched[-1].end) if touched else Span(body.start, body.start)
