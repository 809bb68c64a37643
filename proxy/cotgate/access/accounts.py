"""What each key has used and has reserved."""

import heapq
from collections.abc import Iterable

import msgspec

from cotgate.config.schema import Price

_MINUTE = 60


class Amount(msgspec.Struct, array_like=True):
    """In an account, what was given back is summed apart, so that every sum only ever grows.

    Replicas rely on that: of two figures, the larger is the later.
    """

    tokens: int = 0
    money: float = 0
    tokens_back: int = 0
    money_back: float = 0

    def add(self, cost: "Amount") -> None:
        if cost.tokens >= 0:
            self.tokens += cost.tokens
        else:
            self.tokens_back -= cost.tokens
        if cost.money >= 0:
            self.money += cost.money
        else:
            self.money_back -= cost.money


Spent = dict[str, Amount]


class Window(msgspec.Struct, array_like=True):
    """The last minute, by whole seconds: a count stays for 60 to 61 of them.

    `elsewhere` has the windows of other replicas.
    """

    seconds: list[list[int]] = []
    total: int = 0
    elsewhere: list["Window"] = []

    def used(self, now: float) -> int:
        while self.seconds and self.seconds[0][0] + _MINUTE + 1 <= now:
            self.total -= self.seconds.pop(0)[1]
        if self.elsewhere:
            return self.total + sum(window.used(now) for window in self.elsewhere)
        return self.total

    def add(self, now: float, count: int) -> None:
        if not self.seconds or self.seconds[-1][0] < int(now):
            self.seconds.append([int(now), 0])
        self.seconds[-1][1] += count
        self.total += count

    def wait(self, now: float, excess: int) -> float:
        """Until `excess` has left the window."""
        for second, count in heapq.merge(self.seconds, *(w.seconds for w in self.elsewhere)):
            excess -= count
            if excess <= 0:
                return min(_MINUTE, second + _MINUTE + 1 - now)
        return _MINUTE


class Reserved(msgspec.Struct, array_like=True):
    """The sum of the reservations of the requests that one process has open."""

    requests: int = 0
    rate_tokens: int = 0
    tokens: int = 0
    money: float = 0


class Account(msgspec.Struct, array_like=True):
    """`spent` is by period: a day, a month, or "" for all time. `reserved` is by process."""

    spent: Spent
    requests: Window = msgspec.field(default_factory=Window)
    tokens: Window = msgspec.field(default_factory=Window)
    reserved: dict[int, Reserved] = {}

    def set_periods(self, periods: Iterable[str]) -> None:
        self.spent = {period: self.spent.get(period) or Amount() for period in periods}


class Reservation(msgspec.Struct, eq=False):
    """The most that one open call can cost.

    With a `limit`, the call must ask for no more output than that.
    `charged` is what the open call has been charged so far, the last of it on `day`.
    """

    price: Price
    rate_tokens: int = 0
    tokens: int = 0
    money: float = 0
    limit: int | None = None
    charged: Amount | None = None
    day: int = 0
