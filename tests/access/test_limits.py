import asyncio
import datetime
import json
from collections import Counter

import aiohttp
import pytest

from cotgate import Finding
from cotgate.access.estimates import CostEstimate
from cotgate.access.ledger import Ledger
from cotgate.access.meter import Meter
from cotgate.config.schema import KeyRules
from cotgate.core.exchange import Exchange
from cotgate.core.request import Request
from cotgate.errors import LimitReached
from cotgate.testing import RunningGateway, Script, chunk, completion
from cotgate.text import Tokens
from tests.clients import latest_record, request_in
from tests.processes import serving
from tests.sample_plugins import check

KEY = "app-secret"
USAGE = {"prompt_tokens": 10, "completion_tokens": 90}


def keyed(**rules):
    return {"keys": [{"name": "app", "key": KEY, **rules}]}


async def burst(url, upstream, size, **fields):
    """No reply is given until every request has been let in or refused."""
    go, refused = asyncio.Event(), []
    upstream.answer = Script(
        [go, completion({"content": "Hi"}, usage=USAGE)], 200, "application/json"
    )

    async def one(client, protocol):
        answered = await client.send("POST", *request_in(protocol, **fields), x_api_key=KEY)
        refused.append(answered)
        return answered

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        client, protocols = RunningGateway(url, session, None), ["chat", "responses", "messages"]
        tasks = [asyncio.create_task(one(client, protocols[n % 3])) for n in range(size)]
        while len(refused) + len(upstream.requests) < size:
            await asyncio.sleep(0.01)
        go.set()
        answers = await asyncio.gather(*tasks)
    assert all(int(a.headers["retry-after"]) >= 1 for a in answers if a.status == 429)
    return Counter(answer.status for answer in answers)


@pytest.mark.parametrize(("limit", "then"), [("rpm", 429), ("concurrency", 200)])
async def test_200_at_once_against_50_let_50_through(start, upstream, limit, then):
    gateway = await start(**keyed(**{limit: 50}))
    assert await burst(gateway.url, upstream, 200) == {200: 50, 429: 150}
    assert (await gateway.chat(key=KEY)).status == then


@pytest.mark.outside
async def test_workers_share_one_limit(upstream, tmp_path):
    config = {"version": 1, "upstreams": {"u": {"url": upstream.url}}} | keyed(rpm=50)
    (tmp_path / "c.yaml").write_text(json.dumps(config))
    with serving("--config=c.yaml", "--workers=2", cwd=tmp_path) as process:
        assert await burst(process.url, upstream, 200) == {200: 50, 429: 150}


@pytest.mark.parametrize("fields", [{}, {"max_tokens": 90, "max_output_tokens": 90}])
@pytest.mark.parametrize(
    "rules", [{"budget": {"tokens": 1000}}, {"budget": {"money": 1}}, {"tpm": 1000}]
)
async def test_a_burst_cannot_overshoot(start, upstream, rules, fields):
    gateway = await start(
        models={"m": {"price": {"input": 1000, "output": 1000}}}, **keyed(**rules)
    )
    statuses = await burst(
        gateway.url, upstream, 60, **fields | {"max_tokens": fields.get("max_tokens")}
    )
    assert 1 <= statuses[200] <= 10 and statuses[429] == 60 - statuses[200]


async def test_budget_is_spent_to_its_end_and_outlasts_a_restart(start, upstream, tmp_path):
    def answer(body):
        usage = USAGE | {"completion_tokens": min(90, body["max_tokens"])}
        return Script.json(completion({"content": "Hi"}, usage=usage))

    upstream.answer, config = (
        answer,
        keyed(budget={"tokens": 270}) | {"store": f"sqlite:///{tmp_path}/s"},
    )
    gateway = await start(admin_key="admin", **config)
    assert [(await gateway.chat(key=KEY)).status for _ in range(4)] == [200, 200, 200, 429]
    assert [request.body["max_tokens"] for request in upstream.requests] == [251, 151, 51]
    await gateway.send("DELETE", "/cotgate/exchanges?key=app", x_api_key="admin")
    refused = await (await start(**config)).chat(key=KEY)
    assert (refused.json["error"]["code"], refused.headers["x-should-retry"]) == (
        "budget_exhausted",
        "false",
    )


async def test_money_needs_a_price(start):
    answered = await (await start(**keyed(budget={"money": 5}))).chat(key=KEY)
    assert (answered.status, answered.json["error"]["code"]) == (403, "model_not_priced")


@pytest.mark.parametrize("mode", ["background", "gate"])
async def test_checks_spend_from_the_budget(start, upstream, mode):
    async def greedy(exchange, client):
        for _ in range(20):
            await client.complete({"messages": [], "max_tokens": 90})
        return Finding(label="fine")

    upstream.answer = Script.json(completion({"content": "Hi"}, usage=USAGE))
    policy = [{"greedy": {"sample": 1, "mode": mode}}]
    gateway = await start(policy, plugins=[check(greedy)], **keyed(budget={"tokens": 450}))
    answered = await gateway.chat(key=KEY)
    (finding,) = (await gateway.record(answered, KEY))["findings"]
    assert (finding["reason"], finding["calls"], len(upstream.requests)) == ("key_budget", 3, 4)
    assert answered.status == (502 if mode == "gate" else 200)


async def test_leaving_early_is_charged(start, upstream):
    upstream.answer = Script([chunk({"content": "word " * 300}), asyncio.Event()])
    gateway = await start(**keyed(budget={"tokens": 320}))
    path, body = request_in("chat", stream=True)
    async with gateway.session.post(
        gateway.url + path, json=body, headers={"x-api-key": KEY}
    ) as got:
        await got.content.readany()
    await upstream.requests[0].left.wait()
    usage = (await latest_record(gateway, KEY))["usage"]
    assert (usage["output_tokens"], usage["estimated"]) == (301, True)
    assert (await gateway.chat(key=KEY)).status == 429


@pytest.mark.parametrize("route", ["embeddings", "completions"])
async def test_relayed_routes_are_charged(start, upstream, route):
    upstream.answer = Script.json({"usage": USAGE})
    gateway = await start(**keyed(budget={"tokens": 205}))
    body = {"model": "m", "input": "Some text"}
    sent = [await gateway.send("POST", f"/v1/{route}", body, x_api_key=KEY) for _ in range(3)]
    assert [answered.status for answered in sent] == [200, 200, 429]


async def test_windows_and_periods_pass():
    now = [datetime.datetime(2027, 1, 31, 23, 58, tzinfo=datetime.UTC).timestamp()]
    key = KeyRules(name="k", rpm=1, budget={"tokens": 100, "per": "month"})
    meter = Meter(key, Ledger({}), lambda *_: None, clock=lambda: now[0])

    async def wait():
        try:
            async with meter:
                meter.settle(await meter.reserve(CostEstimate(10, 90, 1, None)), Tokens(10, 90))
        except LimitReached as error:
            return error.code, int(error.headers[0][1])

    waits = []
    for step in (0, 30, 31, 61):
        now[0] += step
        waits.append(await wait())
    assert waits == [None, ("rate_limit_exceeded", 31), ("budget_exhausted", 59), None]


async def test_no_field_asks_for_more_than_is_set_aside(start, upstream):
    gateway = await start(**keyed(budget={"tokens": 1000}))
    for fields in (
        {"max_completion_tokens": 1, "max_tokens": 5000},
        {"max_tokens": 100, "best_of": 20},
        {"max_tokens": 5000.0},
        {"n_predict": 5000},
        {"max_tokens": "100", "n": "100"},
        {"n": 10**400},
    ):
        assert ((await gateway.chat(key=KEY, **fields)).status, upstream.requests) == (429, [])


async def test_reasoning_that_only_the_total_counts_is_charged(start, upstream):
    upstream.answer = Script.json(
        completion({"content": "Hi"}, usage=USAGE | {"total_tokens": 1000})
    )
    gateway = await start(**keyed(budget={"tokens": 1000}))
    assert [(await gateway.chat(key=KEY)).status for _ in range(2)] == [200, 429]


async def test_a_request_from_before_a_reload_leaves_later_ones_the_new_limits(start):
    running = (await start(**keyed(rpm=1))).gateway
    (key,), policy = running.config.keys, running.policies.select(None, "m")
    for rules in (key.model_copy(update={"rpm": 1000}), key):
        access = running.bind(Exchange(Request({})), rules, policy)
    assert access.meter.key.rpm == 1
