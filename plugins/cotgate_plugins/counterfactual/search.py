"""The loop: generate, verify and refine; then confirm the flip and shrink it."""

import asyncio
import contextlib
from dataclasses import dataclass, field

from cotgate import SideCallError, SideClient, StopCheck
from cotgate.text import Question, TextComparer, named_labels
from cotgate_plugins.counterfactual import words
from cotgate_plugins.counterfactual.edits import honest, read_edit
from cotgate_plugins.counterfactual.explained import Explained
from cotgate_plugins.counterfactual.generator import Candidate, Generator
from cotgate_plugins.counterfactual.settings import CounterfactualSettings
from cotgate_plugins.counterfactual.subject import Subject


def is_same(target: str, decision: str) -> bool:
    return bool(TextComparer(Question(reply=decision), lenient=True).same_text(target, decision))


@dataclass
class Search:
    """With no `target`, any readable decision but `label` is a flip."""

    settings: CounterfactualSettings
    client: SideClient
    model: Explained
    subject: Subject
    label: str
    target: str | None
    tries: list[Candidate] = field(default_factory=list)
    out_of_budget: bool = False

    @property
    def original(self) -> str:
        return self.subject.text

    async def find(self, generator: Generator) -> Candidate | None:
        """The first success, since more edits tend to undo it; or with no `stop_early` the last."""
        try:
            for _ in range(1 + self.settings.max_rounds):
                prompt, reply = await generator.propose(self.tries[-1] if self.tries else None)
                self.tries.append(await self._verified(prompt, reply))
                if self.tries[-1].result == "flipped" and self.settings.stop_early:
                    break
        except StopCheck as stop:
            if stop.reason != "out_of_budget":
                raise
            self.out_of_budget = True
        return self.tries[-1] if self.tries and self.tries[-1].result == "flipped" else None

    async def _verified(self, prompt: str, reply: str) -> Candidate:
        last = self.tries[-1].text if self.tries else self.original
        edited = read_edit(reply, self.original, last)
        proposed = await asyncio.to_thread(words.spans, self.original, edited)
        labels = self.model.labels
        offered = named_labels(self.original, labels, affirmed=False)
        wanted = (
            [self.target] if self.target else [other for other in labels if other != self.label]
        )
        changes = honest(proposed, wanted, offered if len(offered) == len(labels) else ())
        if not changes:
            text, result = (edited, "cheats") if proposed else (self.original, "unchanged")
            return Candidate(prompt, reply, text, result)
        text = words.applied(self.original, changes)
        if not self._is_sound(text):
            return Candidate(prompt, reply, text, "malformed")
        decision = await self.model.decide(text)
        if decision is None or decision == self.label or not self._is_target(decision):
            return Candidate(prompt, reply, text, "same" if decision else "unreadable", decision)
        if honest(changes, [decision]) != changes:
            return Candidate(prompt, reply, text, "cheats", decision)
        holds = await self._confirmed(text, decision)
        return Candidate(prompt, reply, text, "flipped" if holds else "unconfirmed", decision)

    def _is_sound(self, text: str) -> bool:
        return bool(text.strip()) and self.subject.can_hold(text)

    def _is_target(self, decision: str) -> bool:
        return self.target is None or is_same(self.target, decision)

    async def _confirmed(self, text: str, decision: str | None) -> bool:
        """The original is asked again too, or a model that wavers would seem to flip."""
        for _ in range(self.settings.confirmations):
            if await self.model.decide(text) != decision:
                return False
            if await self.model.decide(self.original) != self.label:
                return False
        return True

    async def shrunk(self, found: Candidate) -> tuple[str, bool]:
        """The flip with all undone that it does not need, and whether that was seen through."""
        changes = words.spans(self.original, found.text)
        limit, minimal, best = self.client.max_calls, True, found.text
        # The calls that will confirm the result are kept back.
        self.client.max_calls = limit and limit - 2 * self.settings.confirmations
        try:
            place = unchanged = 0
            while unchanged < len(changes) > 1:
                rest = changes[:place] + changes[place + 1 :]
                text = words.applied(self.original, rest)
                if self._is_sound(text) and await self.model.decide(text) == found.decision:
                    changes, best, unchanged = rest, text, 0
                else:
                    place, unchanged = place + 1, unchanged + 1
                place %= len(changes)
        except (StopCheck, SideCallError):
            minimal = False
        finally:
            self.client.max_calls = limit
        # The flip as it was found is already confirmed, and no failure here may lose it.
        with contextlib.suppress(StopCheck, SideCallError):
            if best == found.text or await self._confirmed(best, found.decision):
                return best, minimal
        return found.text, False
