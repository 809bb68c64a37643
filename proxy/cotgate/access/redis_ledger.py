"""Limits that replicas share through Redis.

Each replica counts its own usage of a key. Before it admits a request, it writes that usage to
Redis with the request included, and reads the other replicas' usage in the same step. Only then
does it apply the limit. When two replicas race, the later one therefore sees the earlier, and no
lock is needed. All claims that are waiting go in one round trip.
"""

import asyncio
import contextlib
import logging
import time
import uuid
from collections import Counter
from collections.abc import AsyncIterator, Callable
from typing import Any, NamedTuple, TypeVar

from cotgate.access.accounts import Account, Reserved, Spent
from cotgate.access.ledger import Ledger
from cotgate.access.redis_client import ALIVE_SECONDS, RedisClient, Unavailable
from cotgate.access.replicated_account import ReplicatedAccount
from cotgate.errors import GatewayError, LimitReached

log = logging.getLogger("cotgate")
Result = TypeVar("Result")
_HEARTBEAT_SECONDS = 0.5
# Long enough for every replica to notice that Redis is back, and to send its usage.
_RECOVERY_SECONDS = 2.0
_KEYS_A_ROUND = 200


class _Claim(NamedTuple):
    """`announced` gets the refusal that the claim met on trial, or None."""

    key: str
    change: Callable[[Account], Any]
    announced: asyncio.Future[LimitReached | None]


class RedisLedger(Ledger):
    """`when_down` gives the config's `redis_down`. A worker does not `serve` requests."""

    def __init__(
        self,
        opening: dict[str, Spent],
        url: str,
        when_down: Callable[[], str],
        counts: Counter[str],
        *,
        serves: bool,
    ) -> None:
        super().__init__(opening)
        self._redis = RedisClient(url)
        self._redis.require_answering()
        self._when_down = when_down
        self._counts = counts
        self._me = f"{'gateway' if serves else 'worker'}-{uuid.uuid4().hex[:12]}"
        self._replicas = 1
        self._known_to_redis = False
        self._keys: dict[str, ReplicatedAccount] = {}
        self._limited: set[str] = set()
        self._changed: set[str] = set()
        self._reserving: set[str] = set()
        self._changes_since = 0
        self._stopping = False
        self._due: set[str] = set()
        self._claims: list[_Claim] = []
        self._wake = asyncio.Event()
        self._down_since: float | None = None
        self._back_since: float | None = None

    def change(self, key: str, change: Callable[[Account], Result]) -> Result:
        """Others may be waiting for what a limited key releases. The rest wait for a heartbeat."""
        self._changed.add(key)
        if key in self._limited:
            self._due.add(key)
            self._wake.set()
        return change(self._key(key).account)

    async def claim(self, key: str, change: Callable[[Account], Result]) -> Result:
        self._limited.add(key)
        refusal = None
        # The first trial is judged by what was last heard, which may be out of date.
        for _ in range(2):
            if self._down_since is None:
                claim = _Claim(key, change, asyncio.get_running_loop().create_future())
                self._claims.append(claim)
                self._wake.set()
                refusal = await claim.announced
            if self._down_since is not None:
                return self._claim_without_redis(key, change, self._down_since)
            if refusal is None:
                return change(self._keys[key].account)
        assert refusal is not None
        raise refusal

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._due |= self._opening.keys()
        await self._step(heartbeat=True)
        # It is never cancelled: in mid-round, we could not know what Redis has added.
        syncing = asyncio.create_task(self._keep_syncing())
        try:
            yield
        finally:
            self._stopping = True
            self._wake.set()
            await syncing
            with contextlib.suppress(Unavailable):
                self._due |= self._changed
                while self._due:
                    await self._round(heartbeat=False)
                await self._redis.leave(self._me)
            await self._redis.close()

    def _key(self, key: str) -> ReplicatedAccount:
        if key not in self._keys:
            self._keys[key] = ReplicatedAccount(self._open(key), self.process)
        return self._keys[key]

    def _claim_without_redis(
        self, key: str, change: Callable[[Account], Result], since: float
    ) -> Result:
        replicated, mode = self._key(key), self._when_down()
        self._changed.add(key)
        if mode == "refuse":
            message = "The key's limits can't be checked while Redis is down."
            raise GatewayError(503, "limits_unavailable", message, [(b"retry-after", b"2")])
        if mode == "local":
            recent = time.time() < since + ALIVE_SECONDS
            counted = max(1, self.gateways), self._replicas
            replicated.assume_the_same_elsewhere(since, *counted, old_reservations=recent)
            return change(replicated.account)
        # It is judged as if it were the key's first, and counted all the same.
        blank = Account({}, reserved={self.process: Reserved()})
        result = change(blank)
        replicated.add_account(blank)
        return result

    async def _keep_syncing(self) -> None:
        next_heartbeat = 0.0
        while not self._stopping:
            if not (self._due or self._claims):
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(max(0, next_heartbeat - time.monotonic())):
                        await self._wake.wait()
            self._wake.clear()
            if heartbeat := time.monotonic() >= next_heartbeat:
                next_heartbeat = time.monotonic() + _HEARTBEAT_SECONDS
                # Usage expires in Redis unless it is sent, and a stream may outlast it.
                self._reserving = {
                    key for key in self._reserving if self._keys[key].has_reservations
                }
                self._due |= self._changed | self._reserving
            await self._step(heartbeat=heartbeat)

    async def _step(self, *, heartbeat: bool) -> None:
        try:
            if self._down_since and not self._back_since:
                await self._redis.ping()  # Spending is sent only to a Redis that answers.
            await self._round(heartbeat=heartbeat)
        except Exception as error:  # Whatever it is, the claims must not wait for ever.
            self._note_outage(str(error))
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            return
        if self._down_since and not self._back_since:
            # Redis may have come back empty, so it is told all that this replica knows.
            self._back_since = time.monotonic()
            self._due |= self._keys.keys()
        elif self._back_since and time.monotonic() > self._back_since + _RECOVERY_SECONDS:
            self._down_since = self._back_since = None
            log.warning("limits are shared through Redis again")

    def _note_outage(self, cause: str) -> None:
        self._counts["redis_errors"] += 1
        if self._down_since is None:
            log.error("redis: %s; limits go by `redis_down: %s`", cause, self._when_down())
        self._down_since, self._back_since = self._down_since or time.time(), None
        claims, self._claims = self._claims, []
        _answer(dict.fromkeys(claim.announced for claim in claims))

    async def _round(self, *, heartbeat: bool) -> None:
        """A heartbeat also asks which keys have changed, so as to know them if Redis fails."""
        claims, trials, refusals = self._claims[:], dict[str, Account](), {}
        for key, change, announced in claims:
            if key not in trials:
                trials[key] = self._key(key).trial()
            refusals[announced] = _tried(change, trials[key])
        keys = {*trials, *(self._due.pop() for _ in range(min(_KEYS_A_ROUND, len(self._due))))}
        updates = {key: self._key(key).update(trials.get(key)) for key in keys}
        changed = list({*trials, *(keys & self._changed & self._limited)})
        self._changed -= keys
        self._reserving.update(changed)
        since = self._changes_since if heartbeat else None
        result = await self._redis.sync(self._me, updates, changed, since)
        if heartbeat:
            self._changes_since = result.now
            self._due.update(result.changed_keys)
        for key, update in updates.items():
            self._keys[key].merge(result.states[key], update, self._me, result.alive)
        if result.joined and self._known_to_redis:  # It restarted between two rounds.
            self._down_since, self._back_since = self._down_since or time.time(), None
        self._known_to_redis = True
        if self._down_since is None:
            self._replicas = len(result.alive)
            self.gateways = sum(name.startswith("gateway") for name in result.alive)
        del self._claims[: len(claims)]
        _answer(refusals)
        await asyncio.sleep(0)  # The claimants decide now, before anything more is published.
        self._due |= {key for key in trials if self._keys[key].usage() != self._keys[key].published}


def _tried(change: Callable[[Account], Any], trial: Account) -> LimitReached | None:
    try:
        change(trial)
    except LimitReached as refusal:
        return refusal
    return None


def _answer(refusals: dict[asyncio.Future[LimitReached | None], LimitReached | None]) -> None:
    for announced, refusal in refusals.items():
        if not announced.cancelled():
            announced.set_result(refusal)
