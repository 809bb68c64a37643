"""Open-loop load: requests leave on time, however slowly earlier ones are answered."""

import asyncio
import itertools
import json
import math
import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import aiohttp

from benchmarks.overhead.load import CHAT
from benchmarks.scale.node import Node

_REPLY_SECONDS = 60


@dataclass(slots=True)
class Outcome:
    """What a client saw. With no answer, `status` is 0. Times are monotonic."""

    key: str
    sent: float
    ended: float = 0
    status: int = 0
    exchange_id: str | None = None
    whole: bool = False

    @property
    def seconds(self) -> float:
        return self.ended - self.sent

    @property
    def ending(self) -> str:
        return "200 cut" if self.status == 200 and not self.whole else str(self.status or "none")


def client(seconds: float = _REPLY_SECONDS) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout(total=seconds)
    )


def signed(key: str) -> dict[str, str]:
    return {"authorization": f"Bearer {key}", "content-type": "application/json"}


async def ask(
    session: aiohttp.ClientSession,
    gateway: Node,
    key: str,
    body: dict[str, Any] | bytes,
    patience: float | None = None,
) -> Outcome:
    """The client hangs up after `patience` seconds."""
    raw = body if isinstance(body, bytes) else json.dumps(body).encode()
    outcome = Outcome(key, time.monotonic())
    try:
        async with (
            asyncio.timeout(patience),
            session.post(gateway.url + CHAT, data=raw, headers=signed(key)) as reply,
        ):
            outcome.status = reply.status
            outcome.exchange_id = reply.headers.get("x-cotgate-exchange-id")
            text = await reply.read()
            ends_well = reply.content_type == "application/json" or text.endswith(b"[DONE]\n\n")
            outcome.whole = reply.status == 200 and ends_well and b'"error"' not in text
    except (aiohttp.ClientError, TimeoutError):
        pass
    outcome.ended = time.monotonic()
    return outcome


async def at_rate(
    rate: float,
    requests: int,
    send: Callable[[int], Awaitable[Outcome]],
    seed: int = 0,
    until: asyncio.Future[Any] | None = None,
) -> list[Outcome]:
    """Poisson arrivals. Each is timed from when it was due, so a stalled sender hides nothing.

    Beyond `requests`, more are sent `until` that is done.
    """
    generator, outcomes = random.Random(seed), []

    async def one(number: int, due: float) -> None:
        outcome = await send(number)
        outcome.sent = min(due, outcome.sent)
        outcomes.append(outcome)

    due = time.monotonic()
    async with asyncio.TaskGroup() as group:
        for number in itertools.count():
            if number >= requests and (until is None or until.done()):
                break
            due += generator.expovariate(rate)
            await asyncio.sleep(max(0, due - time.monotonic()))
            group.create_task(one(number, due))
    return outcomes


def latency_ms(outcomes: Sequence[Outcome], quantile: float) -> float:
    ordered = sorted(outcome.seconds for outcome in outcomes)
    return ordered[math.ceil(quantile * len(ordered)) - 1] * 1000 if ordered else math.nan


def tally(names: Iterable[str]) -> str:
    return ", ".join(f"{name}: {count:,}" for name, count in sorted(Counter(names).items()))


def require_whole(outcomes: Sequence[Outcome]) -> None:
    if not all(outcome.whole for outcome in outcomes):
        raise SystemExit(f"Some requests failed. {tally(each.ending for each in outcomes)}")
