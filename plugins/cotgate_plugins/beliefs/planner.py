"""The action with the highest expected utility under a posterior."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from cotgate_plugins.beliefs import casino, prompts
from cotgate_plugins.beliefs.casino import Split
from cotgate_plugins.beliefs.hypotheses import Posterior

# The paper's rule for accepting an offer, in points.
_ACCEPT_MARGIN, _ACCEPT_FLOOR = 5, 18
_EXACT = 1e-9


class Action(NamedTuple):
    intent: str | None = None
    content: Any = None


class RankedAction(NamedTuple):
    action: Action
    utility: float


class Planner(Protocol):
    def menu(self, posterior: Posterior) -> list[RankedAction]:
        """Best first."""

    def best(self, posterior: Posterior) -> Action: ...

    def follows(self, action: Action, posterior: Posterior) -> bool | None:
        """None if the model took no action that the planner can weigh."""

    def is_plan(self, action: Action, posterior: Posterior) -> bool:
        """Stricter than `follows`: whether it can stand for the planner's own action."""

    def directive(self, action: Action) -> str:
        """Tells a model to voice `action`."""


@dataclass(frozen=True)
class TablePlanner:
    """`slack` is the expected utility that an action may give up and still follow."""

    utilities: Mapping[str, Mapping[str, float]]
    slack: float = 0.0

    def menu(self, posterior: Posterior) -> list[RankedAction]:
        choices = [
            RankedAction(Action(intent), math.fsum(posterior[name] * u for name, u in row.items()))
            for intent, row in self.utilities.items()
        ]
        return sorted(choices, key=lambda choice: -round(choice.utility, 9))

    def best(self, posterior: Posterior) -> Action:
        return self.menu(posterior)[0].action

    def follows(self, action: Action, posterior: Posterior) -> bool | None:
        menu = self.menu(posterior)
        taken = next((c.utility for c in menu if c.action.intent == action.intent), None)
        return None if taken is None else taken >= menu[0].utility - self.slack - _EXACT

    def is_plan(self, action: Action, posterior: Posterior) -> bool:
        return bool(self.follows(action, posterior))

    def directive(self, action: Action) -> str:
        return prompts.VOICE.format(decision=action.intent)


@dataclass(frozen=True)
class CasinoPlanner:
    """Scores a split by its own points, plus `regard` times those expected for the other camper.

    Splits give the packs for this side. A rejection comes with the split to ask for instead.
    """

    priorities: str
    offer: Split | None = None
    regard: float = 1.0
    slack: float = 0.0

    def menu(self, posterior: Posterior) -> list[RankedAction]:
        choices = [
            RankedAction(Action("submit", s), self._utility(s, posterior)) for s in casino.SPLITS
        ]
        return sorted(choices, key=lambda c: (-round(c.utility, 9), -self._own(c.action.content)))

    def best(self, posterior: Posterior) -> Action:
        top = self.menu(posterior)[0].action
        if self.offer is None:
            return top
        offered = self._own(self.offer)
        if offered + _ACCEPT_MARGIN >= self._own(top.content) or offered >= _ACCEPT_FLOOR:
            return Action("accept")
        return Action("reject", top.content)

    def follows(self, action: Action, posterior: Posterior) -> bool | None:
        if action.intent not in casino.INTENTS or action.intent == "utter":
            return None
        if self.offer is not None:
            return (action.intent == "accept") == (self.best(posterior).intent == "accept")
        split = casino.as_split(action.content) if action.intent == "submit" else None
        if split is None:
            return None
        best = self.menu(posterior)[0].utility
        return self._utility(split, posterior) >= best - self.slack - _EXACT

    def is_plan(self, action: Action, posterior: Posterior) -> bool:
        if self.offer is None:
            return bool(self.follows(action, posterior))
        return (action.intent, casino.as_split(action.content)) == self.best(posterior)

    def directive(self, action: Action) -> str:
        if action.intent == "accept":
            return prompts.VOICE.format(decision=prompts.ACCEPT)
        shares = map(casino.in_words, (action.content, casino.remainder(action.content)))
        decision = prompts.REJECT if action.intent == "reject" else prompts.SUBMIT
        return prompts.VOICE.format(decision=decision.format(*shares))

    def _own(self, split: Split) -> int:
        return casino.points(split, self.priorities)

    def _utility(self, split: Split, posterior: Posterior) -> float:
        rest = casino.remainder(split)
        theirs = math.fsum(p * casino.points(rest, ordering) for ordering, p in posterior.items())
        return self._own(split) + self.regard * theirs
