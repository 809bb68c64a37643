"""The paper's rewriting of an edited text: emphasis, pruning, dropping and masking."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cotgate.text import is_filler, is_pleasantry, split_marker
from cotgate_plugins.edit import prompts
from cotgate_plugins.edit.diff import Step, words_of
from cotgate_plugins.edit.emphasis import Splice, bold, emphasise
from cotgate_plugins.edit.layout import Layout, Span, find_passage
from cotgate_plugins.edit.masking import masks, numbers_in
from cotgate_plugins.edit.settings import EditSettings

_HEADING = re.compile(r"^(?:#{1,6} .+|(?:\d{1,3}\. )?\*\*[^*\n]+\*\*:?)$", re.MULTILINE)
_OPENERS = frozenset("so okay ok well again wait right hmm , .".split())
# "Double it." may be meant twice, and "Now it is 4." may be true again; a plain fact is not new.
_STATES_A_FACT = re.compile(r"(?!now |then |next ).*(?: (?:is|are|has|have|was|were) |= \$? ?\d)")
# A short step, such as "Yes.", may say something new each time.
_SHORTEST_REPEAT = 4


class Feedback(NamedTuple):
    """The text for the model, and the passages of it that no one may reword."""

    text: str
    earlier: list[str]
    corrections: list[str]


def rewrite(layout: Layout, question: str, settings: EditSettings) -> Feedback:
    until = layout.valid_until if settings.drop_outdated else len(layout.text)
    corrected = _earlier_corrections(layout, until) | layout.corrected
    others = [s for i, s in enumerate(layout.steps) if s.start < until and i not in corrected]
    pruned = set(_redundant(layout, others, question)) if settings.prune else set()
    splices = [Splice(step.start, step.start + len(step.text), "") for step in pruned]
    typed = "\n".join([*(layout.steps[i].text for i in corrected), *layout.earlier])
    stale = layout.stale if settings.drop_outdated or settings.mask else None
    if stale:
        splices.append(Splice(stale.start, stale.end, prompts.MASK))
    if settings.mask:
        remaining = [step for step in others if step not in pruned]
        splices += masks(layout, remaining, numbers_in(question) | numbers_in(typed))
    if settings.emphasis:
        for place, span in corrected.items():
            splices += emphasise(layout, layout.steps[place], span)
        splices += _gap_notes(layout)
    text = _spliced(layout.text[:until], splices).strip()
    if headings := list(_headings_after(layout, until)):
        text += "\n\n" + "\n".join([prompts.HEADINGS, *headings])
    repeated = [c for c in layout.earlier if find_passage(layout.text[:until], c) >= 0]
    return Feedback(text, repeated, layout.corrections)


def _earlier_corrections(layout: Layout, until: int) -> dict[int, Span]:
    found = {}
    for correction in layout.earlier:
        if (start := find_passage(layout.text[:until], correction)) >= 0:
            for place in layout.places(start, start + len(correction)):
                found[place] = Span(layout.steps[place].start, layout.steps[place].end)
    return found


def _redundant(layout: Layout, steps: Iterable[Step], question: str) -> Iterator[Step]:
    """Filler, and steps that say again what the question or an earlier step said."""
    asked, seen = f" {' '.join(words_of(question.casefold()))} ", set()
    for step in steps:
        if step.start >= layout.valid_until:
            return
        body = split_marker(step.text)[1]
        words = list(words_of(body.casefold()))
        first = next((i for i, word in enumerate(words) if word not in _OPENERS), len(words))
        said = " ".join(words[first:]).removesuffix(" .")
        known = (said in seen and _STATES_A_FACT.match(said)) or f" {said} " in asked
        repeats = known and len(words) - first >= _SHORTEST_REPEAT
        seen.add(said)
        plain = not re.search(r"[\d=<>+*/]", body) and any(map(str.isalpha, body))
        literals = layout.literals.touching(step.start, step.end)
        empty = plain and not literals and (is_filler(body) or is_pleasantry(body))
        if empty or (repeats and not any(span.block for span in literals)):
            yield step


def _gap_notes(layout: Layout) -> Iterator[Splice]:
    for gap in layout.gaps:
        if not layout.literals.touching(gap, gap):
            new_line = "\n" if gap and layout.text[gap - 1] != "\n" else ""
            yield Splice(gap, gap, f"{new_line}{bold(prompts.REMOVED)}\n")


def _headings_after(layout: Layout, until: int) -> Iterator[str]:
    """A line in bold that has a figure in it, or follows a colon, is a result and no heading."""
    for line in _HEADING.finditer(layout.text, until):
        title = split_marker(line[0])[1]
        is_result = re.search(r"\d|[:：][*\s]*[^*\s]", title)
        is_answer = line[0].startswith("**") and line.end() == len(layout.text)
        if not (is_result or is_answer or layout.literals.touching(*line.span())):
            yield line[0]


def _spliced(text: str, splices: Iterable[Splice]) -> str:
    pieces, position = [], 0
    # Sorted by place alone, so that marks at one place keep their order.
    ordered = sorted(splices, key=lambda splice: splice[:2])
    for splice, previous in zip(ordered, [None, *ordered], strict=False):
        if splice != previous or splice.text == "**":
            pieces += [text[position : splice.start], splice.text]
            position = max(position, splice.end)
    return "".join(pieces) + text[position:]
