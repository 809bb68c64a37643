"""A key's limits. The most that a call can cost is set aside before it, and settled after it.

A call is let in if its likely cost fits beside the most that the open calls can cost. So only the
last one to be let in can pass a budget, and only by the error of its own estimate, or by the
side calls of its stages. The same goes for `tpm`, except for replies that have no limit.
"""

import datetime
import functools
import math
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from operator import attrgetter

from cotgate.access.accounts import Account, Amount, Hold, Ledger, OpenCall
from cotgate.access.needs import Need
from cotgate.config.schema import Budget, KeyRules, Price
from cotgate.errors import GatewayError, LimitReached
from cotgate.text.tokens import Tokens

_DAY = 86400
_FREE = Price(input=0, output=0)
# The part of what is free that a reply with no limit may have: alone, and beside other calls.
# The rest is for its own checks, and for the requests that come meanwhile.
_PART_ALONE, _PART_IN_COMPANY = 0.75, 0.25
_NO_RESET_WAIT = 3600
_REQUESTS, _RATE_TOKENS = attrgetter("requests"), attrgetter("rate_tokens")
_UNCOUNTED = nullcontext()


@dataclass(frozen=True, slots=True)
class Meter:
    """Side calls are not `live`: they spend the budget, but take no part of the rate.

    A meter that serves one request keeps its live calls' holds in `own_holds`. Side calls may draw
    on those, since the request waits for them.
    """

    key: KeyRules
    ledger: Ledger
    book: Callable[[str, str, Amount], None]
    live: bool = True
    clock: Callable[[], float] = time.time
    own_holds: set[Hold] | None = None

    @property
    def counts_tokens(self) -> bool:
        return bool(self.key.budget or self.key.tpm)

    async def __aenter__(self) -> None:
        if self.key.rpm or self.key.concurrency:
            await self.ledger.claim(self.key.name, self._enter)

    async def __aexit__(self, *_error: object) -> None:
        if self.key.concurrency:
            self.ledger.change(self.key.name, self._leave)

    async def reserve(
        self, need: Need, so_far: Callable[[], Tokens] | None = None, overrun: int = 0
    ) -> Hold:
        """`so_far` gives the call's usage while it is open.

        `overrun` is the output that its server may write beyond any limit.
        """
        budget = self.key.budget
        if budget and budget.money is not None and need.price is None:
            message = (
                f'The key "{self.key.name}" has a budget in money, and the model has no price.'
            )
            raise GatewayError(403, "model_not_priced", message)
        most = need.longest

        def claim(account: Account) -> Hold:
            # With Redis this runs twice, and may not take more than the other replicas were told.
            nonlocal most
            hold = self._reserve(account, need, most, overrun)
            most = hold.limit or most
            return hold

        name, price = self.key.name, need.price or _FREE
        hold = await self.ledger.claim(name, claim) if self.counts_tokens else Hold(price)
        if so_far:
            self.ledger.open_calls[hold] = OpenCall(name, so_far, self.advance)
        if self.live and self.own_holds is not None:
            self.own_holds.add(hold)
        return hold

    def settle(self, hold: Hold, usage: Tokens) -> None:
        now = self.clock()
        day, cost = int(now // _DAY), _cost_of(hold.price, usage)
        self.ledger.open_calls.pop(hold, None)
        if self.own_holds:
            self.own_holds.discard(hold)
        if booked := hold.booked:
            cost = Amount(cost.tokens - booked.tokens, cost.money - booked.money)
            if hold.day != day:  # What yesterday was overcharged is not today's to spend.
                cost = Amount(max(0, cost.tokens), max(0, cost.money))

        def change(account: Account) -> None:
            self._hold(account, hold, -1)
            if self.key.tpm and self.live:
                account.tokens.add(now, usage.total)
            _spend(account, day, cost)

        self.ledger.change(self.key.name, change)
        self.book(self.key.name, periods_of(day)["day"], cost)

    def advance(self, due: list[tuple[Hold, Amount]]) -> None:
        """Book more for open calls. It comes out of what they hold, so as not to count twice."""
        day = int(self.clock() // _DAY)
        total = Amount(sum(more.tokens for _, more in due), sum(more.money for _, more in due))

        def change(account: Account) -> None:
            for hold, more in due:
                self._hold(account, hold, -1)
                hold.tokens = max(0, hold.tokens - more.tokens)
                hold.money = max(0, hold.money - more.money)
                booked, hold.day = hold.booked or Amount(), day
                hold.booked = Amount(booked.tokens + more.tokens, booked.money + more.money)
                if hold.rate_tokens:  # A reply with no limit may outgrow what was assumed.
                    hold.rate_tokens = max(hold.rate_tokens, hold.booked.tokens)
                self._hold(account, hold, 1)
            _spend(account, day, total)

        self.ledger.change(self.key.name, change)
        self.book(self.key.name, periods_of(day)["day"], total)

    def _enter(self, account: Account) -> None:
        key, now = self.key, self.clock()
        if key.rpm and (used := account.requests.used(now)) >= key.rpm:
            wait = account.requests.wait(now, used + 1 - key.rpm)
            raise self._reached(f"{key.rpm} requests a minute", wait)
        if key.concurrency:
            if sum(map(_REQUESTS, account.held.values())) >= key.concurrency:
                raise self._reached(f"{key.concurrency} requests at once", 1)
            account.held[self.ledger.process].requests += 1
        if key.rpm:
            account.requests.add(now, 1)

    def _leave(self, account: Account) -> None:
        account.held[self.ledger.process].requests -= 1

    def _reserve(self, account: Account, need: Need, most: int, overrun: int) -> Hold:
        key, price = self.key, need.price or _FREE
        limit = self._afford(account, key.budget, need, most) if key.budget else None
        rate_tokens = self._within_rate(account, key.tpm, need) if key.tpm and self.live else 0
        prompt = need.prompt + need.more_prompt
        output = ((limit or max(need.longest, need.output or 0)) + overrun) * need.choices
        money = (price.dearest_input * prompt + price.output * output) / 1e6
        hold = Hold(price, rate_tokens, prompt + output, money, limit)
        self._hold(account, hold, 1)
        return hold

    def _hold(self, account: Account, hold: Hold, sign: int) -> None:
        held = account.held[self.ledger.process]
        held.rate_tokens += sign * hold.rate_tokens
        held.tokens += sign * hold.tokens
        # Sums of floats drift, and nothing held must be exactly that.
        held.money = held.money + sign * hold.money if held.tokens else 0

    def _within_rate(self, account: Account, tpm: int, need: Need) -> int:
        """What to set aside: the most that the prompt can be, and the output."""
        now, assumed = self.clock(), min(self.key.reserve, tpm // 10)
        output = assumed if need.output is None else need.output
        # One that might need more than a whole minute's tokens runs alone, or it never could.
        wanted = min(tpm, need.prompt + output * need.choices)
        excess = account.tokens.used(now) + wanted - tpm
        if excess + sum(map(_RATE_TOKENS, account.held.values())) > 0:
            wait = account.tokens.wait(now, excess) if excess > 0 else 1
            raise self._reached(f"{tpm} tokens a minute", wait)
        return min(tpm, wanted + need.more_prompt)

    def _afford(self, account: Account, budget: Budget, need: Need, most: int) -> int | None:
        """The limit to give each choice, of at most `most`. None if the request needs none."""
        now, price = self.clock(), need.price or _FREE
        spent = account.spent.get(periods_of(int(now // _DAY))[budget.per]) or Amount()

        tokens, money = math.inf, math.inf
        if budget.tokens is not None:
            tokens = budget.tokens - spent.tokens + spent.tokens_back - need.prompt
        if budget.money is not None:
            money = budget.money - spent.money + spent.money_back - price.input * need.prompt / 1e6
        alone = _output_within(tokens, money, price) / need.choices
        least = need.output
        if least is None:
            least = max(1, int(min(self.key.reserve, need.longest, alone)))
        if alone < least:
            hint = " Ask for fewer output tokens." if alone >= 1 else ""
            message = f'The budget of the key "{self.key.name}" does not cover this request.{hint}'
            raise LimitReached("budget_exhausted", message, _until_reset(budget, now), soon=False)
        in_company = False
        for held in account.held.values():
            tokens, money = tokens - held.tokens, money - held.money
            in_company |= held.tokens > 0
        for own in () if self.live else self.own_holds or ():
            tokens, money = tokens + own.tokens, money + own.money
        free = _output_within(tokens, money, price) / need.choices
        if free < least:
            message = f'Open requests hold the rest of the budget of the key "{self.key.name}".'
            raise LimitReached("budget_reserved", message, 1)
        if not need.takes_limit:
            return None
        part = free * (_PART_IN_COMPANY if in_company else _PART_ALONE)
        granted = min(most, least if in_company and part < need.longest else max(least, part))
        return int(granted) if granted < need.longest else None

    def _reached(self, limit: str, wait: float) -> LimitReached:
        message = f'The key "{self.key.name}" is limited to {limit}.'
        return LimitReached("rate_limit_exceeded", message, wait)


def counted(meter: Meter | None) -> AbstractAsyncContextManager[None]:
    """Counts a request for as long as it is open, or raises 429."""
    return meter or _UNCOUNTED


def book_open_calls(ledger: Ledger) -> None:
    """Charge open calls for what they have used so far, which a hard kill would else lose."""
    due: dict[str, tuple[OpenCall, list[tuple[Hold, Amount]]]] = {}
    for hold, call in ledger.open_calls.items():
        cost, booked = _cost_of(hold.price, call.so_far()), hold.booked or Amount()
        if cost.tokens > booked.tokens:
            more = Amount(cost.tokens - booked.tokens, max(0, cost.money - booked.money))
            due.setdefault(call.key, (call, []))[1].append((hold, more))
    for call, amounts in due.values():
        call.advance(amounts)


@functools.lru_cache(2)
def periods_of(day: int) -> dict[str | None, str]:
    """The periods that a day, counted from 1970 in UTC, belongs to."""
    date = datetime.datetime.fromtimestamp(day * _DAY, datetime.UTC).date().isoformat()
    return {"day": date, "month": date[:7], None: ""}


def current_periods() -> dict[str | None, str]:
    return periods_of(int(time.time() // _DAY))


def _output_within(tokens: float, money: float, price: Price) -> float:
    return -1 if money < 0 else min(tokens, money * 1e6 / price.output) if price.output else tokens


def _cost_of(price: Price, usage: Tokens) -> Amount:
    return Amount(usage.total, price.of(usage))


def _spend(account: Account, day: int, cost: Amount) -> None:
    periods = periods_of(day)
    if periods["day"] not in account.spent:
        account.turn_to(periods.values())
    for spent in account.spent.values():
        spent.add(cost)


def _until_reset(budget: Budget, now: float) -> float:
    if budget.per is None:
        return _NO_RESET_WAIT
    today = int(now // _DAY)
    current = periods_of(today)[budget.per]
    days = range(today + 1, today + 33)
    return next(day for day in days if periods_of(day)[budget.per] != current) * _DAY - now
