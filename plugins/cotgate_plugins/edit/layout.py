"""An edited text as steps: which of them were corrected, and where the outdated part begins."""

import bisect
import re
from collections.abc import Sequence
from typing import NamedTuple

from cotgate.text import split_marker
from cotgate_plugins.edit.arithmetic import Stale, false_result
from cotgate_plugins.edit.diff import Change, Step, steps_of
from cotgate_plugins.edit.literals import Literals

_RUNS_ON = re.compile(r"\d[.,]?\d|[A-Za-z]{2}|\.\d")


class Span(NamedTuple):
    start: int
    end: int


class Layout:
    """`corrected` has, for each step that was edited, the span from its first change to its last.

    `gaps` are the offsets where whole steps were taken out. What follows `valid_until` may no
    longer hold, nor does `stale`, a result that the last change left standing but made false.
    `earlier` are the corrections of earlier rounds.
    """

    def __init__(self, text: str, changes: Sequence[Change], earlier: Sequence[str] = ()) -> None:
        self.text = text
        self.steps = steps_of(text)
        self.literals = Literals(text)
        self.earlier = earlier
        self.corrected: dict[int, Span] = {}
        for change in changes:
            if not change.whole_steps:
                self._note(change)
        self.changes = [change for change in changes if not self._only_tidies(change, changes)]
        self.gaps = [change.start for change in self.changes if change.whole_steps]
        self.ends_in_gap = self.changes[-1].whole_steps
        self.valid_until = self._valid_until()
        self.stale = self._stale_result()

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

    def _only_tidies(self, change: Change, changes: Sequence[Change]) -> bool:
        """Whoever corrects a step and deletes what follows is only saving us the work."""
        if not (change.whole_steps and change.start):
            return False
        at_end = change.start == len(self.text) and change is not changes[0]
        return at_end or self.places(change.start - 1, change.start)[0] in self.corrected

    def _valid_until(self) -> int:
        if self.ends_in_gap:
            return self.gaps[-1]
        end = self.steps[max(self.corrected)].end
        return max([end, *(span.end for span in self.literals.touching(end - 1, end))])

    def _stale_result(self) -> Stale | None:
        if self.ends_in_gap:
            return None
        place = max(self.corrected)
        step, changed = self.steps[place], self.corrected[place].end
        stale = false_result(step.text, changed - step.start, step.start)
        return stale if stale and not self.literals.touching(stale.start, stale.end) else None


def find_passage(text: str, passage: str, start: int = 0) -> int:
    """Like `str.find`, but "x = 1" is not in "x = 12"."""
    at = text.find(passage, start)
    while at >= 0 and _RUNS_ON.match(text, at + len(passage) - 1):
        at = text.find(passage, at + 1)
    return at
