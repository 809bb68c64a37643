"""The one call to Redis: write this replica's usage of some keys, and read every replica's."""

import asyncio
from collections.abc import Awaitable
from typing import Any, NamedTuple

import msgspec
import redis.asyncio as redis
from redis import Redis as BlockingRedis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from cotgate.access.accounts import Amount, Spent
from cotgate.errors import ConfigError, SetupError

ALIVE_SECONDS = 10
_TIMEOUT_SECONDS = 1
_PREFIX = "cotgate:"
# By the length of a period's name: a day, a month, and all time, which never expires.
_KEPT_SECONDS = {10: 2 * 86400, 7: 32 * 86400, 0: 0}
# One script, so that no other replica comes between the writing and the reading.
_SYNC = f"""
local me, since, changed, updates = unpack(cmsgpack.unpack(ARGV[1]))
local now = tonumber(redis.call('TIME')[1])
redis.call('ZREMRANGEBYSCORE', KEYS[1], 0, now - {ALIVE_SECONDS})
local joined = redis.call('ZADD', KEYS[1], now, me)
redis.call('EXPIRE', KEYS[1], {ALIVE_SECONDS})
for _, key in ipairs(changed) do redis.call('ZADD', KEYS[2], now, key) end
local changed_keys = {{}}
if since >= 0 then
  redis.call('ZREMRANGEBYSCORE', KEYS[2], 0, now - 120)
  changed_keys = redis.call('ZRANGEBYSCORE', KEYS[2], since, '+inf')
end
local accounts, at = {{}}, 2
for _, update in ipairs(updates) do
  local usage, obsolete, periods = unpack(update)
  at = at + 1
  local usages, totals = KEYS[at], {{}}
  for _, replica in ipairs(obsolete) do redis.call('HDEL', usages, replica) end
  redis.call('HSET', usages, me, usage)
  redis.call('EXPIRE', usages, 120)
  for _, period in ipairs(periods) do
    local kept, known, more = unpack(period)
    at = at + 1
    local sums = {{}}
    for i, name in ipairs({{'tokens', 'money', 'tokens_back', 'money_back'}}) do
      if known[i] ~= '0' then redis.call('ZADD', KEYS[at], 'GT', known[i], name) end
      sums[i] = more[i] ~= '0' and redis.call('ZINCRBY', KEYS[at], more[i], name)
        or redis.call('ZSCORE', KEYS[at], name) or '0'
    end
    table.insert(totals, sums)
    if kept > 0 then redis.call('EXPIRE', KEYS[at], kept) end
  end
  table.insert(accounts, {{redis.call('HGETALL', usages), totals}})
end
return cmsgpack.pack({{joined, redis.call('ZRANGE', KEYS[1], 0, -1), now, changed_keys, accounts}})
"""
_Reply = tuple[int, list[str], int, list[str], list[tuple[list[str], list[list[str]]]]]


class Unavailable(Exception):
    pass


class KeyUpdate(NamedTuple):
    """What one replica says of one key.

    `more` is added to what was spent. If Redis has less than `known` it has lost data, and
    starts from that. `obsolete` are replicas whose usage may be deleted.
    """

    usage: str
    obsolete: list[str]
    known: Spent
    more: Spent


class KeyState(NamedTuple):
    """What Redis has for one key: each replica's usage as JSON, and what all have spent."""

    usages: dict[str, str]
    spent: Spent


class SyncResult(NamedTuple):
    """`joined` says that Redis did not know this replica. `now` is by Redis's clock."""

    joined: bool
    alive: list[str]
    now: int
    changed_keys: list[str]
    states: dict[str, KeyState]


class RedisClient:
    def __init__(self, url: str) -> None:
        try:
            # A script that is sent again would add its spending twice.
            self._client = redis.Redis.from_url(url, retry=Retry(NoBackoff(), 0))
            self._client.connection_pool.make_connection()  # type: ignore[no-untyped-call]
        except (ValueError, TypeError, redis.RedisError):
            raise ConfigError(
                '"redis" must be a URL such as redis://:PASSWORD@HOST:6379.'
            ) from None
        self._url = url
        self._sync = self._client.register_script(_SYNC)

    def require_answering(self) -> None:
        """It blocks. A replica that has never seen the others could not work out its limits."""
        waits = {"socket_timeout": 5, "socket_connect_timeout": 5}
        try:
            with BlockingRedis.from_url(self._url, **waits) as client:
                client.ping()
        except (redis.RedisError, OSError) as error:
            raise SetupError(f"Cannot use Redis: {str(error).rstrip('.')}.") from None

    async def sync(
        self, me: str, updates: dict[str, KeyUpdate], changed: list[str], since: int | None
    ) -> SyncResult:
        """The reply has the keys that any replica has called `changed`, from `since` on."""
        keys, given = [f"{_PREFIX}replicas", f"{_PREFIX}changed"], []
        for key, update in updates.items():
            keys += [f"{_PREFIX}shares:{key}", *(f"{_PREFIX}spent:{p}:{key}" for p in update.more)]
            periods = [
                [_KEPT_SECONDS[len(period)], _as_text(update.known.get(period)), _as_text(more)]
                for period, more in update.more.items()
            ]
            given.append([update.usage, update.obsolete, periods])
        message = msgspec.msgpack.encode([me, -1 if since is None else since, changed, given])
        reply = await self._call(self._sync(keys, [message]))
        joined, alive, now, changed_keys, accounts = msgspec.msgpack.decode(reply, type=_Reply)
        states = {
            key: KeyState(
                dict(zip(usages[::2], usages[1::2], strict=True)),
                dict(zip(update.more, map(_from_text, totals), strict=True)),
            )
            for (key, update), (usages, totals) in zip(updates.items(), accounts, strict=True)
        }
        return SyncResult(bool(joined), alive, now, changed_keys, states)

    async def ping(self) -> None:
        await self._call(self._client.ping())

    async def leave(self, me: str) -> None:
        await self._call(self._client.zrem(f"{_PREFIX}replicas", me))

    async def close(self) -> None:
        await self._client.aclose()

    async def _call(self, command: Awaitable[Any]) -> Any:
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                return await command
        except (redis.RedisError, OSError) as error:
            raise Unavailable(str(error).rstrip(".") or "it did not answer in time") from error


def _as_text(amount: Amount | None) -> list[str]:
    """Lua would round a number to 14 digits."""
    return [repr(each or 0) for each in msgspec.structs.astuple(amount or Amount())]


def _from_text(sums: list[str]) -> Amount:
    tokens, money, tokens_back, money_back = map(float, sums)
    return Amount(int(tokens), money, int(tokens_back), money_back)
