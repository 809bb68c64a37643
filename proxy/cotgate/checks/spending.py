"""Holding what checks spend to a share of live traffic, and to an amount an hour."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any

import pydantic
from pydantic import Field

from cotgate.pipeline.stages import Settings

# Reasons for which a check that was due was not made, though the reply may have been checkable.
SHED_REASONS = ("spending_cap", "queue_full", "key_budget")


class SpendingCap(Settings):
    """Checks may spend `allowance` tokens plus `share` of the live tokens since start-up, and at
    most `tokens_per_hour` in any hour. Given alone, `tokens_per_hour` is the only limit."""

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


class Purse:
    """The tokens that one check of one policy has left, in one of `workers` processes.

    The hour's tokens are divided among `gateways`, which grows when replicas join through Redis.
    """

    def __init__(
        self, cap: SpendingCap, workers: int = 1, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._share = cap.share
        self._hourly = cap.tokens_per_hour
        self.gateways = workers
        self._clock = clock
        self._earned = cap.allowance / workers
        self._set_aside = 0.0
        self._by_minute: deque[tuple[int, int]] = deque(maxlen=61)

    def earn(self, live_tokens: int) -> None:
        self._earned += (self._share or 0) * live_tokens

    def take(self, tokens: float) -> bool:
        """Set tokens aside, if there are enough."""
        wanted = self._set_aside + tokens
        if self._share is not None and wanted > self._earned:
            return False
        if (
            self._hourly is not None
            and (wanted + self._spent_this_hour()) * self.gateways > self._hourly
        ):
            return False
        self._set_aside = wanted
        return True

    def give_back(self, tokens: float) -> None:
        self._set_aside -= tokens

    def spend(self, tokens: int) -> None:
        """Book what a call really cost, whatever was set aside for it."""
        self._earned -= tokens
        minute = self._minute()
        if self._by_minute and self._by_minute[-1][0] == minute:
            tokens += self._by_minute.pop()[1]
        self._by_minute.append((minute, tokens))

    def _spent_this_hour(self) -> int:
        oldest = self._minute() - 60
        return sum(tokens for minute, tokens in self._by_minute if minute >= oldest)

    def _minute(self) -> int:
        return int(self._clock() // 60)
