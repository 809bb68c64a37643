"""What a sentence may rest on: the conversation, and the reasoning so far."""

import heapq
import math
import re
from collections import defaultdict, deque
from collections.abc import Iterable

from cotgate.llm import excerpt
from cotgate.text import CJK, FigureValue, grounded_values
from cotgate_plugins.disclosure.event_loop import off_loop_if_long
from cotgate_plugins.disclosure.sentences import Clauses

_TERM = re.compile(rf"\d[\d,]*(?:\.\d+)?|[{CJK}]|[^\W\d_]{{3,}}")
_STEM = 5
# Bounds the search for a sentence, so that a long trace costs no more for each.
_LATEST_USES = 64
_LONGEST_SEARCHED = 4000


def terms(text: str) -> set[str]:
    return {
        term.replace(",", "") if term[0].isdigit() else term[:_STEM]
        for term in _TERM.findall(excerpt(text, _LONGEST_SEARCHED).lower())
    }


class Evidence:
    """`steps` are the conversation's sentences, then from `given` on those of the reasoning.

    Where a method takes `since`, reasoning before that step does not count.
    """

    def __init__(self, conversation: Iterable[str], *, searchable: bool) -> None:
        self.steps: list[str] = []
        self.given = 0
        self.reasoned = 0
        self._conversation = deque(conversation)
        self._searchable = searchable
        self._unread: list[str] = []
        self._unread_size = sum(len(message) + 1 for message in self._conversation)
        self._last_seen: dict[FigureValue, int] = {}
        self._stated: set[FigureValue] = set()
        self._uses: defaultdict[str, list[int]] = defaultdict(list)

    def add(self, step: str) -> None:
        self._unread.append(step)
        self._unread_size += len(step)
        self.reasoned += len(step)

    async def read(self) -> None:
        """Index what was added. Nothing is until a sentence needs it."""
        await off_loop_if_long(self._unread_size, self._index)

    def has(self, value: FigureValue, since: int) -> bool:
        return value in self._stated or self._last_seen.get(value, -1) >= since

    def closest(self, sentence: str, since: int, count: int) -> list[int]:
        """The steps that share most of its rarer words and figures; of equals, the latest."""
        scores: defaultdict[int, float] = defaultdict(float)
        for term in sorted(terms(sentence) & self._uses.keys()):
            uses = self._uses[term]
            weight = math.log(1 + len(self.steps) / len(uses)) * (2 if term[0].isdigit() else 1)
            for place in uses[-_LATEST_USES:]:
                if place >= since or place < self.given:
                    scores[place] += weight
        return heapq.nlargest(count, scores, key=lambda place: (scores[place], place))

    def _index(self) -> None:
        while self._conversation:
            message, clauses = self._conversation.popleft(), Clauses()
            self._stated |= grounded_values(message)
            for step in [*clauses.feed(message), clauses.flush()] if self._searchable else ():
                self._keep(step)
            self.given = len(self.steps)
        for step in self._unread:
            if step.strip():
                self._last_seen |= dict.fromkeys(grounded_values(step), len(self.steps))
                self._keep(step)
        self._unread, self._unread_size = [], 0

    def _keep(self, step: str) -> None:
        if step := step.strip():
            for term in terms(step) if self._searchable else ():
                self._uses[term].append(len(self.steps))
            self.steps.append(step)
