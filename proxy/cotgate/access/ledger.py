"""Where keys' accounts are kept: in one process, or in a file that a machine's workers share."""

import contextlib
import os
import sqlite3
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from cotgate.access.accounts import Account, Amount, Reservation, Reserved, Spent
from cotgate.text.tokens import Tokens

Result = TypeVar("Result")


class OpenCall(NamedTuple):
    """`so_far` gives the call's usage, and `charge` charges its key for several calls at once."""

    key: str
    so_far: Callable[[], Tokens]
    charge: Callable[[list[tuple[Reservation, Amount]]], None]


class Ledger:
    """`opening` is what the store says each key had spent at start-up.

    `gateways` is the number of serving processes that share the limits. `open_calls` are
    this process's, each with a way to learn what it has used so far.
    """

    def __init__(self, opening: dict[str, Spent], gateways: int = 1) -> None:
        self.process = os.getpid()
        self.gateways = gateways
        self.open_calls: dict[Reservation, OpenCall] = {}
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
        return Account(self._opening.get(key, {}), reserved={self.process: Reserved()})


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
            account.reserved = {
                pid: reserved for pid, reserved in account.reserved.items() if _is_alive(pid)
            }
            account.reserved.setdefault(self.process, Reserved())
            result = change(account)
            file.execute(
                "REPLACE INTO accounts VALUES (?, ?)", [key, msgspec.msgpack.encode(account)]
            )
        return result


def _is_alive(process: int) -> bool:
    """What a killed worker had reserved must be released."""
    with contextlib.suppress(OSError):
        os.kill(process, 0)
        return True
    return False
