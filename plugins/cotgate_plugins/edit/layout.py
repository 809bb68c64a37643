"""An edited text as steps: which of them were corrected, and where the outdated part begins."""

import bisect
from collections.abc import Sequence
from typing import NamedTuple

from cotgate import split_marker
from cotgate_plugins.edit.arithmetic import false_result
from cotgate_plugins.edit.diff import Change, Step, steps_of
from cotgate_plugins.edit.literals import Literals


class Span(NamedTuple):
    start: int
    end: int


class Layout:
    """`corrected` has, for each step that was edited, the span from its first change to its last.

    `gaps` are the offsets where whole steps were taken out. `stale` is a result that the last
    change left standing but made false. `earlier` are the corrections of earlier rounds.
    """

    def __init__(self, text: str, changes: Sequence[Change], earlier: Sequence[str] = ()) -> None:
        self.text = text
        self.steps = steps_of(text)
        self.literals = Literals(text)
        self.earlier = earlier
        # Whoever corrects a step and deletes the rest is only saving us the work.
        only_cut = len(changes) > 1 and changes[-1].whole_steps and changes[-1].start == len(text)
        self.changes = changes[:-1] if only_cut else changes
        self.gaps = [change.start for change in self.changes if change.whole_steps]
        self.corrected: dict[int, Span] = {}
        for change in self.changes:
            if not change.whole_steps:
                self._note(change)
        self.stale = self._stale_result()

    @property
    def ends_in_gap(self) -> bool:
        return self.changes[-1].whole_steps

    @property
    def valid_until(self) -> int:
        """The end of the last step that was edited: what follows may no longer hold."""
        if self.ends_in_gap:
            return self.gaps[-1]
        end = self.steps[max(self.corrected)].end
        return max([end, *(span.end for span in self.literals.touching(end - 1, end))])

    @property
    def corrections(self) -> list[str]:
        """The edited steps, as they are worth keeping for a later round."""
        found = []
        for place in self.corrected:
            step, stale = self.steps[place], self.stale
            end = stale.start if stale and step.start <= stale.start < step.end else step.end
            found.append(split_marker(self.text[step.start : end])[1].strip())
        return list(filter(None, found))

    def places(self, start: int, end: int) -> range:
        """The steps that a span touches. An empty span touches the step that it is in."""
        first, last = (
            bisect.bisect_right(self.steps, at, key=lambda step: step.start) - 1
            for at in (start, max(start, end - 1))
        )
        return range(first, last + 1)

    def _note(self, change: Change) -> None:
        for place in self.places(change.start, change.end):
            step: Step = self.steps[place]
            start, end = max(change.start, step.start), min(change.end, step.end)
            known = self.corrected.get(place)
            self.corrected[place] = Span(known.start if known else start, max(start, end))

    def _stale_result(self) -> Span | None:
        if self.ends_in_gap:
            return None
        place = max(self.corrected)
        step, changed = self.steps[place], self.corrected[place].end
        found = false_result(step.text, changed - step.start)
        stale = found and Span(step.start + found[0], step.start + found[1])
        return stale if stale and not self.literals.touching(*stale) else None
