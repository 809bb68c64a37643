"""The one conversation with Redis: hand in this replica's part, and get everyone's back."""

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
_EXCHANGE = f"""
local me, since, changed, pages = unpack(cmsgpack.unpack(ARGV[1]))
local now = tonumber(redis.call('TIME')[1])
redis.call('ZREMRANGEBYSCORE', KEYS[1], 0, now - {ALIVE_SECONDS})
local joined = redis.call('ZADD', KEYS[1], now, me)
redis.call('EXPIRE', KEYS[1], {ALIVE_SECONDS})
for _, key in ipairs(changed) do redis.call('ZADD', KEYS[2], now, key) end
local news = {{}}
if since >= 0 then
  redis.call('ZREMRANGEBYSCORE', KEYS[2], 0, now - 120)
  news = redis.call('ZRANGEBYSCORE', KEYS[2], since, '+inf')
end
local accounts, at = {{}}, 2
for _, page in ipairs(pages) do
  local share, obsolete, periods = unpack(page)
  at = at + 1
  local shares, totals = KEYS[at], {{}}
  for _, replica in ipairs(obsolete) do redis.call('HDEL', shares, replica) end
  redis.call('HSET', shares, me, share)
  redis.call('EXPIRE', shares, 120)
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
  table.insert(accounts, {{redis.call('HGETALL', shares), totals}})
end
return cmsgpack.pack({{joined, redis.call('ZRANGE', KEYS[1], 0, -1), now, news, accounts}})
"""
_Reply = tuple[int, list[str], int, list[str], list[tuple[list[str], list[list[str]]]]]


class Unavailable(Exception):
    pass


class Page(NamedTuple):
    """What one replica says of one key.

    `more` is added to what was spent. If Redis has less than `known` it has lost data, and
    starts from that. `obsolete` are replicas whose shares may go.
    """

    share: str
    obsolete: list[str]
    known: Spent
    more: Spent


class Entry(NamedTuple):
    shares: dict[str, str]
    spent: Spent


class Standing(NamedTuple):
    """`joined` says that Redis did not know this replica. `now` is by Redis's clock."""

    joined: bool
    alive: list[str]
    now: int
    news: list[str]
    entries: dict[str, Entry]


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
        self._exchange = self._client.register_script(_EXCHANGE)

    def require_answering(self) -> None:
        """It blocks. A replica that has never seen the others could not take its share."""
        waits = {"socket_timeout": 5, "socket_connect_timeout": 5}
        try:
            with BlockingRedis.from_url(self._url, **waits) as client:
                client.ping()
        except (redis.RedisError, OSError) as error:
            raise SetupError(f"Cannot use Redis: {str(error).rstrip('.')}.") from None

    async def exchange(
        self, me: str, pages: dict[str, Page], changed: list[str], since: int | None
    ) -> Standing:
        """The `news` are the keys that any replica has called `changed`, from `since` on."""
        keys, given = [f"{_PREFIX}replicas", f"{_PREFIX}changed"], []
        for key, page in pages.items():
            keys += [f"{_PREFIX}shares:{key}", *(f"{_PREFIX}spent:{p}:{key}" for p in page.more)]
            periods = [
                [_KEPT_SECONDS[len(period)], _as_text(page.known.get(period)), _as_text(more)]
                for period, more in page.more.items()
            ]
            given.append([page.share, page.obsolete, periods])
        message = msgspec.msgpack.encode([me, -1 if since is None else since, changed, given])
        reply = await self._call(self._exchange(keys, [message]))
        joined, alive, now, news, accounts = msgspec.msgpack.decode(reply, type=_Reply)
        entries = {
            key: Entry(
                dict(zip(shares[::2], shares[1::2], strict=True)),
                dict(zip(page.more, map(_from_text, totals), strict=True)),
            )
            for (key, page), (shares, totals) in zip(pages.items(), accounts, strict=True)
        }
        return Standing(bool(joined), alive, now, news, entries)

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
