"""One key's account as a replica sees it: its own usage, and what it last heard of the others."""

import time
from collections.abc import Callable, Collection
from typing import Any

import msgspec

from cotgate.access.accounts import Account, Amount, Reserved, Spent, Window
from cotgate.access.meter import current_periods
from cotgate.access.redis_client import KeyState, KeyUpdate

# Stands for all other replicas where an account lists reservations by process.
_OTHERS = -1


class ReplicaUsage(msgspec.Struct, array_like=True):
    requests: Window
    tokens: Window
    reserved: Reserved

    def is_empty(self, now: float) -> bool:
        return not (self.requests.used(now) or self.tokens.used(now))


class ReplicatedAccount:
    """`account.spent` is `known`, the total that Redis last gave, and what was spent here since."""

    def __init__(self, account: Account, process: int) -> None:
        self.account = account
        self.published = ""
        self._process = process
        self._known = _copy(account.spent)
        self._others: dict[str, ReplicaUsage] = {}
        self._obsolete: list[str] = []
        self._reserved_elsewhere = Reserved()

    def usage(self, account: Account | None = None) -> str:
        account = account or self.account
        windows = (Window(each.seconds, each.total) for each in (account.requests, account.tokens))
        return msgspec.json.encode([*windows, account.reserved[self._process]]).decode()

    def trial(self) -> Account:
        """A copy to try claims on."""
        own, account = msgspec.json.decode(self.usage(), type=ReplicaUsage), self.account
        own.requests.elsewhere = account.requests.elsewhere
        own.tokens.elsewhere = account.tokens.elsewhere
        reserved = account.reserved | {self._process: own.reserved}
        return Account(account.spent, own.requests, own.tokens, reserved)

    def update(self, trial: Account | None) -> KeyUpdate:
        self.account.set_periods(current_periods().values())
        self.published = self.usage(trial)
        return KeyUpdate(self.published, self._obsolete, self._known, self._unreported())

    def merge(self, state: KeyState, sent: KeyUpdate, me: str, alive: Collection[str]) -> None:
        unreported, now = self._unreported(), time.time()
        for period, total in state.spent.items():
            if period in unreported:
                meanwhile = _plus(unreported[period], sent.more[period], -1)
                self.account.spent[period] = _plus(total, meanwhile)
        self._known = state.spent
        # What was used by a replica that Redis has forgotten still counts, as it was last seen.
        self._others |= {
            replica: msgspec.json.decode(usage, type=ReplicaUsage)
            for replica, usage in state.usages.items()
            if replica != me
        }
        self._obsolete = [
            replica
            for replica, usage in self._others.items()
            if replica not in alive and usage.is_empty(now)
        ]
        for replica in self._obsolete:
            del self._others[replica]
        reservations = [
            usage.reserved
            for replica, usage in self._others.items()
            if replica in alive and replica in state.usages
        ]
        self._reserved_elsewhere = _combined(sum, reservations)
        self._see_others(self._reserved_elsewhere, [], [])

    def assume_the_same_elsewhere(
        self, since: float, gateways: int, replicas: int, *, old_reservations: bool
    ) -> None:
        """Without Redis: if each takes the others to use as much, together they keep the limit."""
        own, account = self.account.reserved[self._process], self.account
        spent = self._unreported().get("") or Amount()
        reserved = Reserved(
            own.requests * (gateways - 1),
            own.rate_tokens * (gateways - 1),
            (own.tokens + spent.tokens - spent.tokens_back) * (replicas - 1),
            (own.money + spent.money - spent.money_back) * (replicas - 1),
        )
        if old_reservations:
            reserved = _combined(max, [reserved, self._reserved_elsewhere])
        mirrored = (_mirror(w, since, gateways - 1) for w in (account.requests, account.tokens))
        self._see_others(reserved, *([window] for window in mirrored))

    def add_account(self, other: Account) -> None:
        """Count here the requests and the reservations of another account."""
        own, reserved = self.account, self.account.reserved
        for second, count in other.requests.seconds:
            own.requests.add(second, count)
        both = [reserved[self._process], other.reserved[self._process]]
        reserved[self._process] = _combined(sum, both)

    @property
    def has_reservations(self) -> bool:
        return self.account.reserved[self._process] != Reserved()

    def _see_others(self, reserved: Reserved, requests: list[Window], tokens: list[Window]) -> None:
        account, usages = self.account, self._others.values()
        account.requests.elsewhere = [usage.requests for usage in usages] + requests
        account.tokens.elsewhere = [usage.tokens for usage in usages] + tokens
        account.reserved[_OTHERS] = reserved

    def _unreported(self) -> Spent:
        return {
            period: _plus(spent, self._known.get(period) or Amount(), -1)
            for period, spent in self.account.spent.items()
        }


def _combined(combine: Callable[[tuple[Any, ...]], Any], reservations: list[Reserved]) -> Reserved:
    return Reserved(*map(combine, zip(*map(msgspec.structs.astuple, reservations), strict=True)))


def _mirror(window: Window, since: float, times: int) -> Window:
    seconds = [[second, count * times] for second, count in window.seconds if second >= int(since)]
    return Window(seconds, sum(count for _, count in seconds))


def _plus(one: Amount, other: Amount, sign: int = 1) -> Amount:
    return Amount(
        one.tokens + sign * other.tokens,
        one.money + sign * other.money,
        one.tokens_back + sign * other.tokens_back,
        one.money_back + sign * other.money_back,
    )


def _copy(spent: Spent) -> Spent:
    return {period: msgspec.structs.replace(amount) for period, amount in spent.items()}
