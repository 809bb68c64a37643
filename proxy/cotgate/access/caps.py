"""Holding what checks spend to a share of live traffic, and to an amount an hour.

A cap decides only whether a check starts, and never stops one. It would stop the costly checks, and
cost depends on the verdict, so those that finished would not be a fair sample.
"""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pydantic
from pydantic import Field

from cotgate.config.base import Settings

# Among the minutes that sums are kept for, this one stands for all time.
ALL_TIME = 0
MINUTES_KEPT = 60

# Until a check has ended, one is taken to cost this many times its reply.
_FIRST_GUESS = 10
_RECENT_COSTS = 30
_RECENT_DUE = 100
# Checks spend all of their share once this many are saved up, so a few costly ones empty nothing.
_SAVED_CHECKS = 16
_SPENT_WITH_NOTHING_SAVED = 0.25


class SpendingCap(Settings):
    """Checks may spend `allowance` tokens plus `share` of the live tokens, and at most
    `tokens_per_hour` in any hour. Given alone, `tokens_per_hour` is the only limit."""

    share: float | None = Field(0.1, ge=0)
    allowance: int = Field(50_000, ge=0)
    tokens_per_hour: int | None = Field(None, ge=0)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _hourly_alone(cls, given: Any) -> Any:
        alone = isinstance(given, dict) and list(given) == ["tokens_per_hour"]
        return {**given, "share": None} if alone else given

    @pydantic.model_validator(mode="after")
    def _limits_something(self) -> "SpendingCap":
        if self.share is None and self.tokens_per_hour is None:
            raise ValueError("needs a share or tokens_per_hour")
        return self


@dataclass(slots=True)
class CapSums:
    """`due` is the number of checks that sampling would have asked for with no cap."""

    live: float = 0
    spent: float = 0
    due: float = 0
    checks: float = 0

    def add(self, other: "CapSums", times: int = 1) -> None:
        self.live += times * other.live
        self.spent += times * other.spent
        self.due += times * other.due
        self.checks += times * other.checks


ByMinute = dict[int, CapSums]


@dataclass(eq=False)
class RunningCost:
    """What one running check has spent."""

    balance: "CapBalance"
    tokens: int = 0

    def add(self, tokens: int) -> None:
        self.tokens += tokens
        self.balance.record(CapSums(spent=tokens))


class CapBalance:
    """The tokens that one check of one policy has left, over all gateways that share the store.

    Between two readings of the store, each of the `gateways` is taken to do as this one does.
    `waiting` is the number of checks that have been chosen here and have not started.
    """

    def __init__(
        self, cap: SpendingCap, gateways: int = 1, clock: Callable[[], float] = time.time
    ) -> None:
        self.cap = cap
        self.gateways = gateways
        self.waiting = 0
        self._clock = clock
        self._known = defaultdict[int, CapSums](CapSums)
        self._unsaved = defaultdict[int, CapSums](CapSums)
        self._running_costs: set[RunningCost] = set()
        self._recent = CapSums()
        self._largest_reply = 0

    def add_exchange(self, live_tokens: int, due: float = 0) -> None:
        """Count its live tokens. `due` is the chance that it would be checked with no cap."""
        kept, recent = 1 - due / _RECENT_DUE, self._recent
        recent.live, recent.due = recent.live * kept + live_tokens, recent.due * kept + due
        self._largest_reply = max(self._largest_reply, live_tokens)
        self.record(CapSums(live=live_tokens, due=due))

    def affordable_share(self) -> float:
        """Of the checks that are due now. It is 0 only when nothing is left.

        What is left is spread over the checks to come, whose number is not known. It is taken to
        be twice the number so far, so the share falls slowly and later replies keep a chance.
        """
        cost = self._mean_cost()
        expected = self._expected_spending(self.waiting)
        if min(self._left()) <= expected:
            return 0.0
        if not (cost and (expected or self._recent.checks or self._known[ALL_TIME].checks)):
            return 1.0  # Only a check can show what checks cost.
        for_each = [cost]
        if self.cap.share is not None:
            left = self._left_of_share() - expected
            share_per_check = self.cap.share * self._recent.live / (self._recent.due or 1)
            least = _SPENT_WITH_NOTHING_SAVED
            part_used = least + (1 - least) * left / cost / _SAVED_CHECKS
            for_each.append(
                share_per_check * part_used + left / (2 * max(self._known[ALL_TIME].due, 1))
            )
        if self.cap.tokens_per_hour is not None:
            hour = self._hour()
            due = max(sum(sums.due for sums in hour.values()), 1)
            # Once traffic has gone on for an hour, spent tokens come back, and less need be kept.
            age = (self._minute() - min(hour, default=self._minute())) / MINUTES_KEPT
            for_each.append((self._left_this_hour() - expected) / due * (0.5 + 4 * age**4))
        return min(for_each) / cost

    def begin(self, live_tokens: int) -> RunningCost | None:
        """Start a check of a reply of this size, unless the running ones will use all there is."""
        self._largest_reply = max(self._largest_reply, live_tokens)
        if min(self._left()) <= self._expected_spending(0):
            return None
        self._running_costs.add(running_cost := RunningCost(self))
        return running_cost

    def end(self, running_cost: RunningCost) -> None:
        self._running_costs.remove(running_cost)
        kept, recent = 1 - 1 / _RECENT_COSTS, self._recent
        recent.spent, recent.checks = (
            recent.spent * kept + running_cost.tokens,
            recent.checks * kept + 1,
        )
        self.record(CapSums(checks=1))

    def record(self, sums: CapSums) -> None:
        minute = self._minute()
        if minute not in self._known:
            for kept in (self._known, self._unsaved):
                for old in [each for each in kept if ALL_TIME < each < minute - MINUTES_KEPT]:
                    del kept[old]
        for period in (ALL_TIME, minute):
            self._known[period].add(sums, self.gateways)
            self._unsaved[period].add(sums)

    def take_unsaved(self) -> ByMinute:
        """For the store. Follow it with `saved` or `not_saved`."""
        unsaved, self._unsaved = self._unsaved, defaultdict(CapSums)
        return unsaved

    def saved(self, stored: ByMinute) -> None:
        """`stored` is what the store now has, from all gateways."""
        self._known = defaultdict(CapSums, stored)
        for period, sums in self._unsaved.items():
            self._known[period].add(sums, self.gateways)

    def not_saved(self, unsaved: ByMinute) -> None:
        for period, sums in unsaved.items():
            self._unsaved[period].add(sums)

    def _mean_cost(self) -> float:
        """It errs high while few are known, since the first ones may happen to be cheap."""
        total = self._known[ALL_TIME]
        for sums in (self._recent, total):
            if sums.checks:
                return sums.spent / sums.checks * (1 + 2 / max(total.checks, 1))
        return _FIRST_GUESS * self._largest_reply

    def _expected_spending(self, waiting: int) -> float:
        """What the running checks, and this many more, are expected to spend from now on."""
        cost = self._mean_cost()
        running = sum(max(cost - running_cost.tokens, 0) for running_cost in self._running_costs)
        return (running + waiting * cost) * self.gateways

    def _left(self) -> tuple[float, float]:
        return self._left_of_share(), self._left_this_hour()

    def _left_of_share(self) -> float:
        if self.cap.share is None:
            return float("inf")
        total = self._known[ALL_TIME]
        return self.cap.allowance + self.cap.share * total.live - total.spent

    def _left_this_hour(self) -> float:
        if self.cap.tokens_per_hour is None:
            return float("inf")
        return self.cap.tokens_per_hour - sum(sums.spent for sums in self._hour().values())

    def _hour(self) -> ByMinute:
        oldest = self._minute() - MINUTES_KEPT
        return {minute: sums for minute, sums in self._known.items() if minute >= oldest}

    def _minute(self) -> int:
        return int(self._clock() // 60)
