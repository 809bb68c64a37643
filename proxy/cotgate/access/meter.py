"""A key's limits. Tokens are set aside before a call and settled after it."""

import datetime
import functools
import math
import re
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from operator import attrgetter

import msgspec

from cotgate.access.accounts import Account, Amount, Ledger
from cotgate.config.schema import Budget, KeyRules, Price
from cotgate.errors import GatewayError, LimitReached
from cotgate.pipeline.counting import IMAGE_TOKENS
from cotgate.text.tokens import Tokens

_DAY = 86400
_FREE = Price(input=0, output=0)
_BYTES_PER_TOKEN = 3
_SMALLEST_WITH_A_FILE = 8192
# Apart, since a pattern that starts with a literal is sought many times faster.
_ENCODED_FILES = [
    re.compile(start + rb"[A-Za-z0-9+/\\=]{2000,}") for start in (b"base64,", b'"data": ?"')
]
_NO_RESET_WAIT = 3600
_REQUESTS, _RATE_TOKENS = attrgetter("requests"), attrgetter("rate_tokens")
_UNCOUNTED = nullcontext()


class Need(msgspec.Struct):
    """The most that a call should cost. `output` is the request's own limit for each choice."""

    prompt: int
    output: int | None
    choices: int
    price: Price | None


class Hold(msgspec.Struct):
    """With a `limit`, the call must ask for no more output than that."""

    price: Price
    rate_tokens: int = 0
    tokens: int = 0
    money: float = 0
    limit: int | None = None


@dataclass(frozen=True, slots=True)
class Meter:
    """Side calls are not `live`: they spend the budget, but take no part of the rate."""

    key: KeyRules
    ledger: Ledger
    book: Callable[[str, str, Amount], None]
    live: bool = True
    clock: Callable[[], float] = time.time

    @property
    def counts_tokens(self) -> bool:
        return bool(self.key.budget or self.key.tpm)

    async def __aenter__(self) -> None:
        if self.key.rpm or self.key.concurrency:
            await self.ledger.claim(self.key.name, self._enter)

    async def __aexit__(self, *_error: object) -> None:
        if self.key.concurrency:
            self.ledger.change(self.key.name, self._leave)

    async def reserve(self, need: Need) -> Hold:
        budget = self.key.budget
        if budget and budget.money is not None and need.price is None:
            message = (
                f'The key "{self.key.name}" has a budget in money, and the model has no price.'
            )
            raise GatewayError(403, "model_not_priced", message)
        if not self.counts_tokens:
            return Hold(need.price or _FREE)
        return await self.ledger.claim(self.key.name, lambda account: self._reserve(account, need))

    def settle(self, hold: Hold, usage: Tokens) -> None:
        now = self.clock()
        cost = Amount(usage.total, _cost(hold.price, usage.input_tokens, usage.output_tokens))
        periods = periods_of(int(now // _DAY))

        def change(account: Account) -> None:
            self._hold(account, hold, -1)
            if self.key.tpm and self.live:
                account.tokens.add(now, cost.tokens)
            if periods["day"] not in account.spent:
                account.turn_to(periods.values())
            for spent in account.spent.values():
                spent.tokens += cost.tokens
                spent.money += cost.money

        self.ledger.change(self.key.name, change)
        self.book(self.key.name, periods["day"], cost)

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

    def _reserve(self, account: Account, need: Need) -> Hold:
        key, price = self.key, need.price or _FREE
        output = self._affordable(account, key.budget, need) if key.budget else 0
        rate_tokens = self._within_rate(account, key.tpm, need) if key.tpm and self.live else 0
        short = key.budget and need.output is None and output < key.reserve
        tokens = need.prompt + output * need.choices
        money = _cost(price, need.prompt, output * need.choices)
        hold = Hold(price, rate_tokens, tokens, money, output if short else None)
        self._hold(account, hold, 1)
        return hold

    def _hold(self, account: Account, hold: Hold, sign: int) -> None:
        held = account.held[self.ledger.process]
        held.rate_tokens += sign * hold.rate_tokens
        held.tokens += sign * hold.tokens
        # Sums of floats drift, and nothing held must be exactly that.
        held.money = held.money + sign * hold.money if held.tokens else 0

    def _within_rate(self, account: Account, tpm: int, need: Need) -> int:
        now, assumed = self.clock(), min(self.key.reserve, tpm // 10)
        output = assumed if need.output is None else need.output
        # One that might need more than a whole minute's tokens runs alone, or it never could.
        wanted = min(tpm, need.prompt + output * need.choices)
        excess = account.tokens.used(now) + wanted - tpm
        if excess + sum(map(_RATE_TOKENS, account.held.values())) > 0:
            wait = account.tokens.wait(now, excess) if excess > 0 else 1
            raise self._reached(f"{tpm} tokens a minute", wait)
        return wanted

    def _affordable(self, account: Account, budget: Budget, need: Need) -> int:
        """The output to set aside for each choice."""
        now, price = self.clock(), need.price or _FREE
        spent = account.spent.get(periods_of(int(now // _DAY))[budget.per]) or Amount()

        tokens = math.inf if budget.tokens is None else budget.tokens - spent.tokens - need.prompt
        money = math.inf if budget.money is None else budget.money - spent.money
        money -= price.input * need.prompt / 1e6
        alone = _output_within(tokens, money, price) / need.choices
        output = max(1, int(min(self.key.reserve, alone))) if need.output is None else need.output
        if alone < output:
            hint = " Ask for fewer output tokens." if alone >= 1 else ""
            message = f'The budget of the key "{self.key.name}" does not cover this request.{hint}'
            raise LimitReached("budget_exhausted", message, _until_reset(budget, now), soon=False)
        for held in account.held.values():
            tokens, money = tokens - held.tokens, money - held.money
        if _output_within(tokens, money, price) < output * need.choices:
            message = f'Open requests hold the rest of the budget of the key "{self.key.name}".'
            raise LimitReached("budget_reserved", message, 1)
        return output

    def _reached(self, limit: str, wait: float) -> LimitReached:
        message = f'The key "{self.key.name}" is limited to {limit}.'
        return LimitReached("rate_limit_exceeded", message, wait)


def counted(meter: Meter | None) -> AbstractAsyncContextManager[None]:
    """Counts a request for as long as it is open, or raises 429."""
    return meter or _UNCOUNTED


def prompt_bound(raw: bytes) -> int:
    """A generous count for a request's body, much cheaper than a tokenizer's."""
    if len(raw) < _SMALLEST_WITH_A_FILE:
        return len(raw) // _BYTES_PER_TOKEN
    files = [found.end() - found.start() for each in _ENCODED_FILES for found in each.finditer(raw)]
    return (len(raw) - sum(files)) // _BYTES_PER_TOKEN + IMAGE_TOKENS * len(files)


@functools.lru_cache(2)
def periods_of(day: int) -> dict[str | None, str]:
    """The periods that a day, counted from 1970 in UTC, belongs to."""
    date = datetime.datetime.fromtimestamp(day * _DAY, datetime.UTC).date().isoformat()
    return {"day": date, "month": date[:7], None: ""}


def current_periods() -> dict[str | None, str]:
    return periods_of(int(time.time() // _DAY))


def _output_within(tokens: float, money: float, price: Price) -> float:
    return -1 if money < 0 else min(tokens, money * 1e6 / price.output) if price.output else tokens


def _cost(price: Price, prompt: int, output: int) -> float:
    return (price.input * prompt + price.output * output) / 1e6


def _until_reset(budget: Budget, now: float) -> float:
    if budget.per is None:
        return _NO_RESET_WAIT
    today = int(now // _DAY)
    current = periods_of(today)[budget.per]
    days = range(today + 1, today + 33)
    return next(day for day in days if periods_of(day)[budget.per] != current) * _DAY - now
