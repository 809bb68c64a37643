"""A key's limits. The most that a call can cost is reserved before it, and settled after it.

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

from cotgate.access.accounts import Account, Amount, Reservation
from cotgate.access.estimates import CostEstimate
from cotgate.access.ledger import Ledger, OpenCall
from cotgate.config.schema import Budget, KeyRules, Price
from cotgate.errors import GatewayError, LimitReached
from cotgate.text.tokens import Tokens

_DAY = 86400
_FREE = Price(input=0, output=0)
# The part of what is free that a reply with no limit may have: alone, and beside other calls.
# The rest is for its own checks, and for the requests that come meanwhile.
_PART_ALONE, _PART_BESIDE_OTHERS = 0.75, 0.25
_NO_RESET_WAIT = 3600
_REQUESTS, _RATE_TOKENS = attrgetter("requests"), attrgetter("rate_tokens")
_UNCOUNTED = nullcontext()


@dataclass(frozen=True, slots=True)
class Meter:
    """Side calls are not `live`: they spend the budget, but take no part of the rate.

    `record` writes a charge to the store. A meter that serves one request lists its open live
    calls in `own_reservations`. Side calls may draw on them, since the request waits for them.
    """

    key: KeyRules
    ledger: Ledger
    record: Callable[[str, str, Amount], None]
    live: bool = True
    clock: Callable[[], float] = time.time
    own_reservations: set[Reservation] | None = None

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
        self, estimate: CostEstimate, so_far: Callable[[], Tokens] | None = None, overrun: int = 0
    ) -> Reservation:
        """`so_far` gives the call's usage while it is open.

        `overrun` is the output that its server may write beyond any limit.
        """
        budget = self.key.budget
        if budget and budget.money is not None and estimate.price is None:
            message = (
                f'The key "{self.key.name}" has a budget in money, and the model has no price.'
            )
            raise GatewayError(403, "model_not_priced", message)
        most = estimate.longest

        def claim(account: Account) -> Reservation:
            # With Redis this runs twice, and may not take more than the other replicas were told.
            nonlocal most
            reservation = self._reserve(account, estimate, most, overrun)
            most = reservation.limit or most
            return reservation

        name, price = self.key.name, estimate.price or _FREE
        reservation = (
            await self.ledger.claim(name, claim) if self.counts_tokens else Reservation(price)
        )
        if so_far:
            self.ledger.open_calls[reservation] = OpenCall(name, so_far, self.charge)
        if self.live and self.own_reservations is not None:
            self.own_reservations.add(reservation)
        return reservation

    def settle(self, reservation: Reservation, usage: Tokens) -> None:
        now = self.clock()
        day, cost = int(now // _DAY), _cost_of(reservation.price, usage)
        self.ledger.open_calls.pop(reservation, None)
        if self.own_reservations:
            self.own_reservations.discard(reservation)
        if charged := reservation.charged:
            cost = Amount(cost.tokens - charged.tokens, cost.money - charged.money)
            if reservation.day != day:  # What yesterday was overcharged is not today's to spend.
                cost = Amount(max(0, cost.tokens), max(0, cost.money))

        def change(account: Account) -> None:
            self._count_reserved(account, reservation, -1)
            if self.key.tpm and self.live:
                account.tokens.add(now, usage.total)
            _spend(account, day, cost)

        self.ledger.change(self.key.name, change)
        self.record(self.key.name, periods_of(day)["day"], cost)

    def charge(self, due: list[tuple[Reservation, Amount]]) -> None:
        """Charge open calls, out of their reservations so that nothing counts twice."""
        day = int(self.clock() // _DAY)
        total = Amount(sum(more.tokens for _, more in due), sum(more.money for _, more in due))

        def change(account: Account) -> None:
            for reservation, more in due:
                self._count_reserved(account, reservation, -1)
                reservation.tokens = max(0, reservation.tokens - more.tokens)
                reservation.money = max(0, reservation.money - more.money)
                before = reservation.charged or Amount()
                charged = Amount(before.tokens + more.tokens, before.money + more.money)
                reservation.charged, reservation.day = charged, day
                if reservation.rate_tokens:  # A reply with no limit may outgrow what was assumed.
                    reservation.rate_tokens = max(reservation.rate_tokens, charged.tokens)
                self._count_reserved(account, reservation, 1)
            _spend(account, day, total)

        self.ledger.change(self.key.name, change)
        self.record(self.key.name, periods_of(day)["day"], total)

    def _enter(self, account: Account) -> None:
        key, now = self.key, self.clock()
        if key.rpm and (used := account.requests.used(now)) >= key.rpm:
            wait = account.requests.wait(now, used + 1 - key.rpm)
            raise self._reached(f"{key.rpm} requests a minute", wait)
        if key.concurrency:
            if sum(map(_REQUESTS, account.reserved.values())) >= key.concurrency:
                raise self._reached(f"{key.concurrency} requests at once", 1)
            account.reserved[self.ledger.process].requests += 1
        if key.rpm:
            account.requests.add(now, 1)

    def _leave(self, account: Account) -> None:
        account.reserved[self.ledger.process].requests -= 1

    def _reserve(
        self, account: Account, estimate: CostEstimate, most: int, overrun: int
    ) -> Reservation:
        key, price = self.key, estimate.price or _FREE
        limit = self._within_budget(account, key.budget, estimate, most) if key.budget else None
        rate_tokens = self._within_rate(account, key.tpm, estimate) if key.tpm and self.live else 0
        prompt = estimate.prompt + estimate.more_prompt
        longest = limit or max(estimate.longest, estimate.output or 0)
        output = (longest + overrun) * estimate.choices
        money = (price.dearest_input * prompt + price.output * output) / 1e6
        reservation = Reservation(price, rate_tokens, prompt + output, money, limit)
        self._count_reserved(account, reservation, 1)
        return reservation

    def _count_reserved(self, account: Account, reservation: Reservation, sign: int) -> None:
        reserved = account.reserved[self.ledger.process]
        reserved.rate_tokens += sign * reservation.rate_tokens
        reserved.tokens += sign * reservation.tokens
        # Sums of floats drift, and with nothing reserved the sum must be exactly 0.
        reserved.money = reserved.money + sign * reservation.money if reserved.tokens else 0

    def _within_rate(self, account: Account, tpm: int, estimate: CostEstimate) -> int:
        """What to reserve: the most that the prompt can be, and the output."""
        now, assumed = self.clock(), min(self.key.reserve, tpm // 10)
        output = assumed if estimate.output is None else estimate.output
        # One that might need more than a whole minute's tokens runs alone, or it never could.
        wanted = min(tpm, estimate.prompt + output * estimate.choices)
        excess = account.tokens.used(now) + wanted - tpm
        if excess + sum(map(_RATE_TOKENS, account.reserved.values())) > 0:
            wait = account.tokens.wait(now, excess) if excess > 0 else 1
            raise self._reached(f"{tpm} tokens a minute", wait)
        return min(tpm, wanted + estimate.more_prompt)

    def _within_budget(
        self, account: Account, budget: Budget, estimate: CostEstimate, most: int
    ) -> int | None:
        """The limit to give each choice, of at most `most`. None if the request needs none."""
        now, price = self.clock(), estimate.price or _FREE
        spent = account.spent.get(periods_of(int(now // _DAY))[budget.per]) or Amount()

        tokens, money = math.inf, math.inf
        if budget.tokens is not None:
            tokens = budget.tokens - spent.tokens + spent.tokens_back - estimate.prompt
        if budget.money is not None:
            money = (
                budget.money - spent.money + spent.money_back - price.input * estimate.prompt / 1e6
            )
        alone = _output_within(tokens, money, price) / estimate.choices
        least = estimate.output
        if least is None:
            least = max(1, int(min(self.key.reserve, estimate.longest, alone)))
        if alone < least:
            hint = " Ask for fewer output tokens." if alone >= 1 else ""
            message = f'The budget of the key "{self.key.name}" does not cover this request.{hint}'
            raise LimitReached("budget_exhausted", message, _until_reset(budget, now), soon=False)
        others_open = False
        for reserved in account.reserved.values():
            tokens, money = tokens - reserved.tokens, money - reserved.money
            others_open |= reserved.tokens > 0
        for own in () if self.live else self.own_reservations or ():
            tokens, money = tokens + own.tokens, money + own.money
        free = _output_within(tokens, money, price) / estimate.choices
        if free < least:
            message = f'Open requests hold the rest of the budget of the key "{self.key.name}".'
            raise LimitReached("budget_reserved", message, 1)
        if not estimate.takes_limit:
            return None
        part = free * (_PART_BESIDE_OTHERS if others_open else _PART_ALONE)
        granted = min(most, least if others_open and part < estimate.longest else max(least, part))
        return int(granted) if granted < estimate.longest else None

    def _reached(self, limit: str, wait: float) -> LimitReached:
        message = f'The key "{self.key.name}" is limited to {limit}.'
        return LimitReached("rate_limit_exceeded", message, wait)


def counted(meter: Meter | None) -> AbstractAsyncContextManager[None]:
    """Counts a request for as long as it is open, or raises 429."""
    return meter or _UNCOUNTED


def charge_open_calls(ledger: Ledger) -> None:
    """Charge open calls for what they have used so far, which a hard kill would else lose."""
    due: dict[str, tuple[OpenCall, list[tuple[Reservation, Amount]]]] = {}
    for reservation, call in ledger.open_calls.items():
        cost, charged = _cost_of(reservation.price, call.so_far()), reservation.charged or Amount()
        if cost.tokens > charged.tokens:
            more = Amount(cost.tokens - charged.tokens, max(0, cost.money - charged.money))
            due.setdefault(call.key, (call, []))[1].append((reservation, more))
    for call, amounts in due.values():
        call.charge(amounts)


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
        account.set_periods(periods.values())
    for spent in account.spent.values():
        spent.add(cost)


def _until_reset(budget: Budget, now: float) -> float:
    if budget.per is None:
        return _NO_RESET_WAIT
    today = int(now // _DAY)
    current = periods_of(today)[budget.per]
    days = range(today + 1, today + 33)
    return next(day for day in days if periods_of(day)[budget.per] != current) * _DAY - now
