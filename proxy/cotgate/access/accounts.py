"""What each key has used and has set aside, for one process or shared by several."""

import contextlib
import heapq
import os
import sqlite3
from collections.abc import AsyncIterator, Callable, Iterable
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from cotgate.config.schema import Price
from cotgate.text.tokens import Tokens

Result = TypeVar("Result")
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


class Held(msgspec.Struct, array_like=True):
    """By the requests that one process has open."""

    requests: int = 0
    rate_tokens: int = 0
    tokens: int = 0
    money: float = 0


class Account(msgspec.Struct, array_like=True):
    """`spent` is by period: a day, a month, or "" for all time. `held` is by process."""

    spent: Spent
    requests: Window = msgspec.field(default_factory=Window)
    tokens: Window = msgspec.field(default_factory=Window)
    held: dict[int, Held] = {}

    def turn_to(self, periods: Iterable[str]) -> None:
        self.spent = {period: self.spent.get(period) or Amount() for period in periods}


class Hold(msgspec.Struct, eq=False):
    """With a `limit`, the call must ask for no more output than that.

    `booked` is what the open call has been charged so far, the last of it on `day`.
    """

    price: Price
    rate_tokens: int = 0
    tokens: int = 0
    money: float = 0
    limit: int | None = None
    booked: Amount | None = None
    day: int = 0


class OpenCall(NamedTuple):
    """`so_far` gives the call's usage, and `advance` charges its key for several calls at once."""

    key: str
    so_far: Callable[[], Tokens]
    advance: Callable[[list[tuple[Hold, Amount]]], None]


class Ledger:
    """`opening` is what the store says each key had spent at start-up.

    `gateways` is the number of serving processes that share the limits. `open_calls` are
    this process's, each with a way to learn what it has used so far.
    """

    def __init__(self, opening: dict[str, Spent], gateways: int = 1) -> None:
        self.process = os.getpid()
        self.gateways = gateways
        self.open_calls: dict[Hold, OpenCall] = {}
        self._opening = opening
        self._accounts: dict[str, Account] = {}

    def change(self, key: str, change: Callable[[Account], Result]) -> Result:
        """`change` sees and leaves the account with no other change in between."""
        if key not in self._accounts:
            self._accounts[key] = self._open(key)
        return change(self._accounts[key])

    async def claim(self, key: str, change: Callable[[Account], Result]) -> Result:
        """For a change that takes something, and so may raise LimitReached instead."""
        return self.change(key, change)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        yield

    def _open(self, key: str) -> Account:
        return Account(self._opening.get(key, {}), held={self.process: Held()})


class SharedLedger(Ledger):
    """For the workers of one machine, in a scratch file that need not outlast them."""

    def __init__(self, opening: dict[str, Spent], file: Path, gateways: int) -> None:
        super().__init__(opening, gateways)
        self._file = sqlite3.connect(file, isolation_level=None, check_same_thread=False)
        self._file.execute("PRAGMA synchronous=OFF")
        self._file.execute("PRAGMA journal_mode=PERSIST")
        self._file.execute("CREATE TABLE IF NOT EXISTS accounts (key TEXT PRIMARY KEY, state BLOB)")

    def change(self, key: str, change: Callable[[Account], Result]) -> Result:
        self._file.execute("BEGIN IMMEDIATE")
        with self._file as file:
            row = file.execute("SELECT state FROM accounts WHERE key = ?", [key]).fetchone()
            account = msgspec.msgpack.decode(row[0], type=Account) if row else self._open(key)
            account.held = {pid: held for pid, held in account.held.items() if _is_alive(pid)}
            account.held.setdefault(self.process, Held())
            result = change(account)
            file.execute(
                "REPLACE INTO accounts VALUES (?, ?)", [key, msgspec.msgpack.encode(account)]
            )
        return result


def _is_alive(process: int) -> bool:
    """What a killed worker held must not stay held."""
    if os.name != "posix":
        return True
    with contextlib.suppress(OSError):
        os.kill(process, 0)
        return True
    return False
