import asyncio
import signal
from collections import Counter

import pytest
import redis

from cotgate.access import redis_client, redis_ledger
from cotgate.access.estimates import CostEstimate
from cotgate.access.meter import Meter
from cotgate.access.redis_ledger import RedisLedger
from cotgate.config.schema import KeyRules
from cotgate.errors import SetupError
from cotgate.testing import Script, completion
from cotgate.text import Tokens
from tests.clients import until

KEY = "app-secret"
USAGE = {"prompt_tokens": 10, "completion_tokens": 90}


@pytest.fixture
def replicas(start, upstream, redis_server, monkeypatch):
    monkeypatch.setattr(redis_ledger, "_HEARTBEAT_SECONDS", 0.1)
    monkeypatch.setattr(redis_ledger, "_RECOVERY_SECONDS", 0.5)
    upstream.answer = Script.json(completion({"content": "Hi"}, usage=USAGE))

    async def start_some(count=2, down="local", **rules):
        config = {"redis": redis_server.url, "redis_down": down}
        keys = [{"name": "app", "key": KEY, **rules}]
        started = [await start(keys=keys, **config) for _ in range(count)]
        await until(lambda: all(each.gateway.ledger.gateways >= count for each in started))
        return started

    return start_some


async def in_turn(gateways, count, **fields):
    return Counter(
        [(await gateways[n % len(gateways)].chat(key=KEY, **fields)).status for n in range(count)]
    )


async def at_once(gateways, upstream, count, **fields):
    """No reply is given until every request has been let in or refused."""
    go, before = asyncio.Event(), len(upstream.requests)
    reply = completion({"content": "Hi"}, usage=USAGE)
    upstream.answer = Script([go, reply], 200, "application/json")
    sending = [gateways[n % len(gateways)].chat(key=KEY, **fields) for n in range(count)]
    tasks = list(map(asyncio.create_task, sending))
    await until(lambda: sum(t.done() for t in tasks) + len(upstream.requests) - before == count)
    go.set()
    return Counter(answer.status for answer in await asyncio.gather(*tasks))


async def in_touch(gateways):
    await until(lambda: all(each.gateway.ledger._down_since is None for each in gateways))


@pytest.mark.parametrize(("limit", "then"), [("rpm", 429), ("concurrency", 200)])
async def test_200_at_once_on_three_replicas_let_50_through(replicas, upstream, limit, then):
    gateways = await replicas(3, **{limit: 50})
    assert await at_once(gateways, upstream, 200) == {200: 50, 429: 150}
    assert await in_turn(gateways, 3) == {then: 3}


@pytest.mark.parametrize("rules", [{"budget": {"tokens": 1000}}, {"tpm": 1000}])
async def test_a_burst_cannot_overshoot_tokens(replicas, upstream, rules):
    gateways = await replicas(**rules)
    statuses = await at_once(gateways, upstream, 60, max_tokens=90)
    assert statuses + await in_turn(gateways, 10, max_tokens=90) == {200: 9, 429: 61}


async def test_one_replica_may_use_all_of_a_limit(replicas):
    busy, idle = await replicas(rpm=10)
    assert await in_turn([busy], 11) == {200: 10, 429: 1}
    refused = await idle.chat(key=KEY)
    assert (refused.status, int(refused.headers["retry-after"]) > 45) == (429, True)


@pytest.mark.parametrize("rules", [{"rpm": 9}, {"budget": {"tokens": 1000, "per": "day"}}])
async def test_what_was_used_outlasts_a_redis_that_restarts_empty(replicas, redis_server, rules):
    busy, idle = await replicas(**rules)
    assert await in_turn([busy], 6, max_tokens=90) == {200: 6}
    with redis.Redis.from_url(redis_server.url) as client:
        client.flushall()
    await until(lambda: busy.gateway.ledger._down_since)
    await in_touch([busy, idle])
    assert await in_turn([idle], 5, max_tokens=90) == {200: 3, 429: 2}


@pytest.mark.parametrize(
    ("mode", "rules", "during", "afterwards"),
    [
        ("local", {"rpm": 10}, {200: 6, 429: 6}, 429),
        ("local", {"budget": {"tokens": 1050}}, {200: 6, 429: 6}, 429),
        ("allow", {"rpm": 10, "concurrency": 1}, {200: 12}, 429),
        ("refuse", {"rpm": 10}, {503: 12}, 200),
        ("refuse", {}, {200: 12}, 200),
    ],
)
async def test_with_redis_down_limits_do_what_the_config_says(
    replicas, redis_server, mode, rules, during, afterwards
):
    gateways = await replicas(down=mode, **rules)
    for gateway in gateways:
        assert await in_turn([gateway], 2, max_tokens=90) == {200: 2}
        # The other replica learns of a request's end a moment after its client does. And use in
        # the very second of the failure counts as made alone.
        await asyncio.sleep(1)
    redis_server.kill()
    assert await in_turn(gateways, 12, max_tokens=90) == during
    await until(lambda: all(each.gateway.counts["redis_errors"] for each in gateways))
    await asyncio.to_thread(redis_server.start)
    await in_touch(gateways)
    assert await in_turn(gateways, 2, max_tokens=90) == {afterwards: 2}


async def test_a_redis_that_hangs_is_down(replicas, redis_server):
    gateways = await replicas(rpm=4)
    redis_server.process.send_signal(signal.SIGSTOP)
    assert await in_turn(gateways, 6) == {200: 4, 429: 2}


async def test_what_a_dead_replica_held_is_given_back(replicas, upstream, redis_server):
    dying, other = await replicas(concurrency=1)
    answer, upstream.answer = upstream.answer, Script([stuck := asyncio.Event()])
    open_request = asyncio.create_task(dying.chat(key=KEY))
    await until(lambda: upstream.requests)
    upstream.answer = answer
    assert (await other.chat(key=KEY)).status == 429

    async def silence(*_):
        raise redis_client.Unavailable

    dying.gateway.ledger._redis.sync = silence
    await until(lambda: dying.gateway.counts["redis_errors"])
    with redis.Redis.from_url(redis_server.url) as client:
        client.zincrby("cotgate:replicas", -redis_client.ALIVE_SECONDS, dying.gateway.ledger._me)
    assert (await other.chat(key=KEY)).status == 200
    stuck.set()
    await open_request


async def test_a_claim_that_is_cancelled_holds_nothing(replicas):
    one, other = await replicas(concurrency=1)
    meter = one.gateway.meter(one.gateway.key_named("app"))

    async def use():
        async with meter:
            await asyncio.Event().wait()

    for turns in range(25):
        task = asyncio.create_task(use())
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
    assert await in_turn([one], 1) == {200: 1}
    await asyncio.sleep(0.1)
    assert await in_turn([other], 1) == {200: 1}


async def test_a_redis_that_cannot_be_used_is_named_without_its_password(start, redis_server):
    with pytest.raises(SetupError, match="Cannot use Redis") as raised:
        await start(redis=redis_server.url.replace("//", "//nobody:hunter2@"))
    assert "hunter2" not in str(raised.value)


async def test_a_reservation_expires_with_its_entry_in_redis(replicas, upstream, redis_server):
    one, other = await replicas(concurrency=1)
    view = other.gateway.ledger._key("app")
    async with one.gateway.meter(one.gateway.key_named("app")):
        assert await in_turn([other], 1) == {429: 1}
        merge, view.merge = view.merge, lambda *_: None  # It misses the release.
    await asyncio.sleep(1.3)
    with redis.Redis.from_url(redis_server.url) as client:
        client.delete("cotgate:shares:app", "cotgate:changed")
    view.merge = merge
    assert await in_turn([other], 1) == {200: 1}


@pytest.mark.parametrize("rules", [{"rpm": 9}, {"budget": {"tokens": 1000}}])
async def test_an_idle_replica_knows_what_was_used_when_redis_fails(replicas, redis_server, rules):
    busy, idle = await replicas(**rules)
    assert await in_turn([busy], 10, max_tokens=90) == {200: 9, 429: 1}
    await asyncio.sleep(0.5)
    redis_server.kill()
    assert await in_turn([idle], 2, max_tokens=90) == {429: 2}


async def test_stopping_at_any_moment_reports_spending_once(redis_server):
    for turns in range(20):
        ledger = RedisLedger({}, redis_server.url, lambda: "local", Counter(), serves=True)
        meter = Meter(KeyRules(name="k", budget={"tokens": 10**6}), ledger, lambda *_: None)
        async with ledger.running():
            meter.settle(await meter.reserve(CostEstimate(10, 90, 1, None)), Tokens(10, 90))
            for _ in range(turns):
                await asyncio.sleep(0)
    with redis.Redis.from_url(redis_server.url) as client:
        assert client.zscore("cotgate:spent::k", "tokens") == 2000
