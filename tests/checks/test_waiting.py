import asyncio
import contextlib

import pytest
from aiohttp import web

from cotgate import Finding, SideCallError
from cotgate.checks import background
from cotgate.config.source import Source
from cotgate.llm import outages, side_calls
from cotgate.runtime.loaded_config import LoadedConfig
from cotgate.testing import Script, ScriptedUpstream, running_gateway
from tests import planted
from tests.checks.outages import PROBE, PROBING, probing, statuses, two_upstreams
from tests.clients import request_in, until
from tests.sample_plugins import check

FAULTS = [
    *(Script.json({}, status) for status in (408, 429, 500, 502, 503, 504, 529)),
    Script.json({"error": {"message": "The engine is dead."}}),
    Script([b"<html>"], content_type="text/html"),
    Script([b'{"choices"'], content_type="application/json", cut=True),
]
LOGGED = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "answer": "4"}


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(side_calls, "_RETRY_DELAYS", (0, 0))
    monkeypatch.setattr(outages, "_SHORTEST_WAIT", 0.001)


@pytest.fixture
async def other():
    async with ScriptedUpstream() as server:
        yield server


def side_calls_get(script):
    return lambda body: script if "max_tokens" in body else "live"


async def test_check_waits_out_any_kind_of_outage_and_keeps_its_calls(start, upstream):
    gateway = await start(PROBING, plugins=[check(probing)])
    for fault in FAULTS:
        answers = iter(["live", "first call", *[fault] * 8])
        upstream.answer = lambda _, answers=answers: next(answers, "back")
        (finding,) = (await gateway.record(await gateway.chat()))["findings"]
        assert (finding["status"], finding["calls"]) == ("done", 2), fault


async def test_outage_changes_no_verdict_on_any_protocol(start, upstream):
    server, gateway = (
        planted.Server(planted.computes),
        await start([{"faithfulness": {"sample": 1}}]),
    )
    for protocol in ("chat", "responses", "messages"):
        for stream in (False, True):
            down = iter([False] * 3 + [True] * 8)
            upstream.answer = lambda body, down=down: FAULTS[2] if next(down, 0) else server(body)
            path, body = request_in(protocol, planted.QUESTION)
            answered = await gateway.send("POST", path, body | {"stream": stream})
            assert (await gateway.record(answered))["findings"][0]["label"] == "load_bearing"


async def test_call_that_alone_fails_or_brings_the_server_down_is_given_up(start, upstream):
    gateway = await start(PROBING, plugins=[check(probing)])
    for down_for in (0, 2):
        left = 0

        def answer(body, down_for=down_for):
            nonlocal left
            left = down_for if "probe" in str(body) else left - 1
            return Script.json({}, 500) if left > 0 or "probe" in str(body) else "ok"

        upstream.answer = answer
        assert await statuses(gateway, [await gateway.chat()]) == ["failed"]


async def test_waiting_ends_at_the_outage_timeout(start, upstream):
    upstream.answer = side_calls_get(Script.json({}, 503))
    gateway = await start(PROBING, plugins=[check(probing)], checks={"outage_timeout": 0.05})
    assert await statuses(gateway, [await gateway.chat()]) == ["failed"]


async def test_check_on_demand_does_not_wait_and_a_reload_can_end_an_outage(start, upstream, other):
    upstream.answer = side_calls_get(Script.json({}, 503))
    gateway = await start(PROBING, plugins=[check(probing)])
    waiting = await gateway.chat()
    await until(lambda: len(upstream.requests) > 5)
    assert (await gateway.send("POST", "/cotgate/probing", LOGGED)).json["status"] == "failed"
    running = gateway.gateway
    moved = {"version": 1, "store": running.config.store, "policies": {"default": PROBING}}
    moved |= {"upstreams": {"default": {"url": other.url}}}
    running.reload(LoadedConfig.from_source(running.registry, Source(moved)))
    assert await statuses(gateway, [waiting]) == ["done"]


async def test_stalled_upstream_holds_up_no_other_even_after_a_restart(
    upstream, other, store, monkeypatch
):
    monkeypatch.setattr(background, "_ROUND_SECONDS", 0.02)
    upstream.answer = other.answer = side_calls_get(Script([asyncio.Event()]))
    config = {"store": store, "plugins": [check(probing)], **two_upstreams(upstream, other)}
    async with running_gateway(upstream.url, PROBING, **config) as gateway:
        stuck = [await gateway.chat(model="a") for _ in range(4)]
        resumed = await gateway.chat(model="b")
    other.answer, small = "ok", {"concurrency": 1, "queue": 1}
    async with running_gateway(upstream.url, PROBING, checks=small, **config) as gateway:
        assert await statuses(gateway, [resumed]) == ["done"]
        assert await statuses(gateway, [await gateway.chat(model="b")]) == ["done"]
    upstream.answer = "ok"
    async with running_gateway(upstream.url, PROBING, checks=small, **config) as gateway:
        assert await statuses(gateway, stuck) == ["done"] * 4


async def test_gates_on_a_stalled_upstream_leave_room_for_others(start, upstream, other):
    proceed = asyncio.Event()
    upstream.answer = side_calls_get(Script([proceed, b"{}"], 403))
    config = two_upstreams(upstream, other) | {"checks": {"gate_queue": 1, "gate_concurrency": 1}}
    gateway = await start([{"probing": {"mode": "gate"}}], plugins=[check(probing)], **config)
    stuck = asyncio.create_task(gateway.chat(model="a"))
    await until(lambda: len(upstream.requests) == 2)
    assert (await gateway.chat(model="b")).status == 200
    proceed.set()
    assert (await stuck).status == 502


async def test_judge_that_refuses_connections_holds_up_no_other_check(start, upstream, other):
    async def judged(exchange, client):
        with contextlib.suppress(SideCallError):  # As checks do that take it for missing data.
            await client.complete(PROBE | {"model": "b"})
        return Finding(label="fine", score=len(other.requests))

    (site,), address = other._runner.sites, other._runner.addresses[0]
    await site.stop()
    policy, plugins = [{"judged": {"sample": 1}}, *PROBING], [check(judged), check(probing)]
    config = two_upstreams(upstream, other) | {"checks": {"concurrency": 1}}
    gateway = await start(policy, plugins=plugins, **config)
    first, _ = [await gateway.chat(model="a") for _ in range(2)]
    await until(lambda: len(upstream.requests) == 2 + 1 + 2 * 2)
    await web.TCPSite(other._runner, *address).start()
    assert (await gateway.record(first))["findings"][0]["score"] >= 1
