"""One key's account as a replica sees it: its own share, and what it last heard of the others."""

import time
from collections.abc import Callable, Collection
from typing import Any

import msgspec

from cotgate.access.accounts import Account, Amount, Held, Spent, Window
from cotgate.access.meter import current_periods
from cotgate.access.redis_client import Entry, Page

# Stands for all other replicas where an account lists holds by process.
_OTHERS = -1


class Share(msgspec.Struct, array_like=True):
    requests: Window
    tokens: Window
    held: Held

    def is_empty(self, now: float) -> bool:
        return not (self.requests.used(now) or self.tokens.used(now))


class Replicated:
    """`account.spent` is `known`, the total that Redis last gave, and what was spent here since."""

    def __init__(self, account: Account, process: int) -> None:
        self.account = account
        self.published = ""
        self._process = process
        self._known = _copy(account.spent)
        self._others: dict[str, Share] = {}
        self._obsolete: list[str] = []
        self._held_elsewhere = Held()

    def share(self, account: Account | None = None) -> str:
        account = account or self.account
        windows = (Window(each.seconds, each.total) for each in (account.requests, account.tokens))
        return msgspec.json.encode([*windows, account.held[self._process]]).decode()

    def trial(self) -> Account:
        """A copy to try claims on."""
        own, account = msgspec.json.decode(self.share(), type=Share), self.account
        own.requests.elsewhere = account.requests.elsewhere
        own.tokens.elsewhere = account.tokens.elsewhere
        held = account.held | {self._process: own.held}
        return Account(account.spent, own.requests, own.tokens, held)

    def page(self, trial: Account | None) -> Page:
        self.account.turn_to(current_periods().values())
        self.published = self.share(trial)
        return Page(self.published, self._obsolete, self._known, self._unreported())

    def read(self, entry: Entry, sent: Page, me: str, alive: Collection[str]) -> None:
        unreported, now = self._unreported(), time.time()
        for period, total in entry.spent.items():
            if period in unreported:
                meanwhile = _plus(unreported[period], sent.more[period], -1)
                self.account.spent[period] = _plus(total, meanwhile)
        self._known = entry.spent
        # What was used in a share that Redis has lost still counts, as it was last seen.
        self._others |= {
            replica: msgspec.json.decode(share, type=Share)
            for replica, share in entry.shares.items()
            if replica != me
        }
        self._obsolete = [
            replica
            for replica, share in self._others.items()
            if replica not in alive and share.is_empty(now)
        ]
        for replica in self._obsolete:
            del self._others[replica]
        holds = [
            share.held
            for replica, share in self._others.items()
            if replica in alive and replica in entry.shares
        ]
        self._held_elsewhere = _combined(sum, holds)
        self._see_others(self._held_elsewhere, [], [])

    def assume_the_same_elsewhere(
        self, since: float, gateways: int, replicas: int, *, old_holds: bool
    ) -> None:
        """Without Redis: if each takes the others to use as much, together they keep the limit."""
        own, account = self.account.held[self._process], self.account
        spent = self._unreported().get("") or Amount()
        held = Held(
            own.requests * (gateways - 1),
            own.rate_tokens * (gateways - 1),
            (own.tokens + spent.tokens - spent.tokens_back) * (replicas - 1),
            (own.money + spent.money - spent.money_back) * (replicas - 1),
        )
        if old_holds:
            held = _combined(max, [held, self._held_elsewhere])
        mirrored = (_mirror(w, since, gateways - 1) for w in (account.requests, account.tokens))
        self._see_others(held, *([window] for window in mirrored))

    def take_over(self, other: Account) -> None:
        """Count here the requests and the holds of another account."""
        own, held = self.account, self.account.held
        for second, count in other.requests.seconds:
            own.requests.add(second, count)
        held[self._process] = _combined(sum, [held[self._process], other.held[self._process]])

    @property
    def holds(self) -> bool:
        return self.account.held[self._process] != Held()

    def _see_others(self, held: Held, requests: list[Window], tokens: list[Window]) -> None:
        account, shares = self.account, self._others.values()
        account.requests.elsewhere = [share.requests for share in shares] + requests
        account.tokens.elsewhere = [share.tokens for share in shares] + tokens
        account.held[_OTHERS] = held

    def _unreported(self) -> Spent:
        return {
            period: _plus(spent, self._known.get(period) or Amount(), -1)
            for period, spent in self.account.spent.items()
        }


def _combined(combine: Callable[[tuple[Any, ...]], Any], holds: list[Held]) -> Held:
    return Held(*map(combine, zip(*map(msgspec.structs.astuple, holds), strict=True)))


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
