"""Budgets hold, break no request, and lose nothing."""

import asyncio
import base64
import hashlib
import itertools
import json
import signal
from collections import Counter

import aiohttp
import pytest

from cotgate.access.estimates import CostEstimate
from cotgate.access.ledger import Ledger
from cotgate.access.meter import Meter, charge_open_calls
from cotgate.access.redis_ledger import RedisLedger
from cotgate.audit.progress import parse_price
from cotgate.config.schema import KeyRules, Price
from cotgate.errors import LimitReached
from cotgate.store.keys import read_spending
from cotgate.testing import DONE, Script, chunk, completion
from cotgate.text import Tokens
from tests.clients import CLIENTS, latest_record, request_in, speaking, until
from tests.processes import serving
from tests.providers import Says, in_messages, in_responses, named
from tests.stores import execute

BUDGET = 50_000
EVERY_WAY = list(itertools.product(CLIENTS, [True, False]))
BASE64 = base64.b64encode(hashlib.shake_128().digest(15_000)).decode()
LINK, INLINE = "https://example.com/a.png", f"data:image/png;base64,{BASE64 * 8}"
PRICED = {"m": {"price": {"input": 1000, "output": 1000, "cached_input": 100}}}


def keys(count, **rules):
    """A key for each case, so that one gateway serves them all."""
    return [{"name": str(n), "key": f"secret-{n}", **rules} for n in range(count)]


def ask(gateway, number, protocol="chat", content="Hi", **fields):
    path, body = request_in(protocol, content, **fields)
    return gateway.send("POST", path, body, x_api_key=f"secret-{number}")


def billing(body, prompt, output, *before, **usage):
    usage |= {"prompt_tokens": prompt, "completion_tokens": output}
    if not body.get("stream"):
        reply = completion({"content": "Hi"}, usage=usage)
        return Script([*before, reply], 200, "application/json")
    ending = [chunk({}, "stop"), chunk(None, usage=usage), DONE]
    return Script([*before, chunk({"content": "Hi"}), *ending])


def limit_in(body):
    return body.get("max_tokens") or body.get("max_completion_tokens")


async def stored(gateway, number):
    """What a gateway that started now would take the key to have spent."""
    await gateway.gateway.recorder.writer.flush()
    with gateway.gateway.engine.connect() as connection:
        spent = read_spending(connection)[str(number)][""]
    return spent.tokens, pytest.approx(spent.money)


async def burst(gateways, upstream, number, cost, *request, **fields):
    """What the upstream billed for six requests, none of which ended before all had begun."""
    go, billed = asyncio.Event(), []

    def answer(body):
        prompt, output = cost[0], min(cost[1], limit_in(body) or cost[1])
        billed.append(prompt + output)
        return billing(body, prompt, output, go)

    upstream.answer = answer
    turns = itertools.islice(itertools.cycle(gateways), 6)
    tasks = [asyncio.create_task(ask(each, number, *request, **fields)) for each in turns]
    await until(lambda: sum(task.done() for task in tasks) + len(billed) == len(tasks))
    go.set()
    assert {answer.status for answer in await asyncio.gather(*tasks)} <= {200, 429}
    return billed


def image(protocol, url):
    kind, encoded, data = url.removeprefix("data:").partition(";base64,")
    source = {"type": "base64", "media_type": kind, "data": data}
    part = {
        "chat": {"type": "image_url", "image_url": {"url": url}},
        "responses": {"type": "input_image", "image_url": url},
        "messages": {"type": "image", "source": source if encoded else {"type": "url", "url": url}},
    }
    return [part[protocol]]


def costly(protocol):
    """Each prompt, its output limit, and the input and output that a server bills for it."""
    return [
        (f"data:image/png;base64,{BASE64}", 10, (15_000, 10)),
        ("7" * 20_000, 10, (20_000, 10)),
        ("q;z" * 7000, 10, (21_000, 10)),
        ("𓀀" * 5000, 10, (20_000, 10)),
        (image(protocol, LINK), 10, (36_000, 10)),
        (image(protocol, INLINE), 10, (16_000, 10)),
        ("Hi", None, (10, 60_000)),
    ]


@pytest.mark.parametrize("replicas", [1, pytest.param(2, marks=pytest.mark.outside)])
async def test_no_burst_passes_a_budget_by_more_than_one_error(start, upstream, request, replicas):
    ways = EVERY_WAY if replicas == 1 else EVERY_WAY[:1]
    cases = [(way, case) for way in ways for case in costly(way[0])]
    config = {"keys": keys(len(cases), budget={"tokens": BUDGET, "money": 60}), "models": PRICED}
    if replicas > 1:
        config["redis"] = request.getfixturevalue("redis_server").url
    gateways = [await start(**config) for _ in range(replicas)]
    for number, ((protocol, stream), (content, limit, cost)) in enumerate(cases):
        field = "max_output_tokens" if protocol == "responses" else "max_tokens"
        fields = {"stream": stream, field: limit}
        billed = await burst(gateways, upstream, number, cost, protocol, content, **fields)
        assert billed, number
        assert sum(billed) <= BUDGET + cost[0], number


async def test_no_burst_of_dense_prompts_passes_tpm_by_more_than_one_error(start, upstream):
    cases = [(way, case) for way in EVERY_WAY for case in costly(way[0])[2:5]]
    gateway = await start(keys=keys(len(cases), tpm=BUDGET))
    for number, ((protocol, stream), (content, limit, cost)) in enumerate(cases):
        field = "max_output_tokens" if protocol == "responses" else "max_tokens"
        fields = {"stream": stream, field: limit}
        billed = await burst([gateway], upstream, number, cost, protocol, content, **fields)
        assert 0 < sum(billed) <= BUDGET + cost[0], number


async def test_a_reply_that_outgrows_its_part_of_tpm_counts_as_it_goes():
    ledger = Ledger({})
    meter, unlimited = (
        Meter(KeyRules(name="k", tpm=1000), ledger, lambda *_: None),
        CostEstimate(10, None, 1, None),
    )
    hold = await meter.reserve(unlimited, lambda: Tokens(10, 950))
    charge_open_calls(ledger)
    with pytest.raises(LimitReached):
        await meter.reserve(unlimited)
    meter.settle(hold, Tokens(10, 90))
    assert (await meter.reserve(CostEstimate(10, 890, 1, None))).rate_tokens == 900


@pytest.mark.parametrize(
    "fields",
    [
        {"max_tokens": -1},
        {"max_tokens": 0},
        {"max_tokens": "many"},
        {"n_predict": 5},
        {"max_tokens": 5, "web_search_options": {}},
        {"max_tokens": 5, "content": [{"type": "file", "file": {"file_id": "f"}}]},
    ],
)
async def test_a_request_of_unknown_size_is_served_but_alone(start, upstream, fields):
    go = asyncio.Event()
    upstream.answer = lambda body: billing(body, 1, 1, go)
    gateway = await start(keys=keys(1, budget={"tokens": BUDGET}))
    first = asyncio.create_task(ask(gateway, 0, **fields))
    await until(lambda: upstream.requests or first.done())
    second = await ask(gateway, 0, **fields)
    go.set()
    assert ((await first).status, second.json["error"]["code"]) == (200, "budget_reserved")


async def test_a_server_that_bills_more_than_it_is_sent_is_allowed_for(start, upstream):
    gateway = await start(keys=keys(1, budget={"tokens": BUDGET}))
    upstream.answer = lambda body: billing(body, 10_000, 5)
    await ask(gateway, 0, max_tokens=5)
    assert len(await burst([gateway], upstream, 0, (10_000, 5), max_tokens=5)) == 4


async def test_an_ample_budget_changes_and_refuses_nothing(start, upstream):
    gateway = await start(keys=keys(1, budget={"tokens": 5_000_000}))
    assert await burst([gateway], upstream, 0, (10, 60_000)) == [60_010] * 6


def refusing(refuses, refusal):
    return lambda body: refusal if refuses(body) else billing(body, 10, 90)


ERROR = {"error": {"message": "No."}}
REFUSALS = [
    *(Script.json(ERROR, status) for status in (400, 413, 422, 500, 200)),
]
IN_THE_STREAM = Script([b": wait\n\n", f"data: {json.dumps(ERROR)}\n\n".encode()])


async def test_a_limit_that_does_not_fit_the_window_breaks_no_request(start, upstream):
    cases = list(itertools.product(EVERY_WAY, REFUSALS[:1]))
    cases += [(("chat", False), refusal) for refusal in REFUSALS[1:]]
    cases += [((protocol, True), IN_THE_STREAM) for protocol in CLIENTS]
    gateway = await start(keys=keys(len(cases), budget={"tokens": 12_000}))
    for number, ((protocol, stream), refusal) in enumerate(cases):
        upstream.answer = refusing(lambda body: (limit_in(body) or 0) > 8192, refusal)
        fields = {"stream": stream, "model": f"m{number}", "max_tokens": None}
        answered = await ask(gateway, number, protocol, **fields)
        assert (answered.status, b"Hi" in answered.raw) == (200, True)
        assert b"No." not in answered.raw
        assert ("event-stream" in answered.headers["content-type"]) == stream
        assert (await stored(gateway, number))[0] == 100
    upstream.requests.clear()
    await ask(gateway, number, model=f"m{number}")
    assert [limit_in(request.body) for request in upstream.requests] == [None]


async def test_a_limit_goes_under_the_name_that_the_server_takes(start, upstream):
    gateway = await start(keys=keys(len(EVERY_WAY), budget={"tokens": 1000}))
    upstream.answer = refusing(lambda body: body.get("max_tokens"), REFUSALS[0])
    for number, (protocol, stream) in enumerate(EVERY_WAY):
        assert (await ask(gateway, number, protocol, stream=stream, max_tokens=None)).status == 200
        assert 900 < upstream.requests[-1].body["max_completion_tokens"] < 1000


async def test_a_request_that_is_refused_anyway_gets_its_own_error_for_free(start, upstream):
    gateway = await start(keys=keys(1, budget={"tokens": 1000}))
    upstream.answer = lambda body: Script.json({"error": {"message": str(limit_in(body))}}, 400)
    for _ in range(2):
        answered = await ask(gateway, 0)
        assert (answered.status, answered.json["error"]["message"]) == (400, "None")
    assert (await stored(gateway, 0))[0] == 0


@pytest.mark.parametrize(
    ("protocol", "reply", "budget", "sent"),
    [
        ("responses", in_responses, 25, {"max_output_tokens": 16}),
        ("messages", in_messages, BUDGET, {"max_tokens": 4096}),
    ],
)
async def test_a_limit_suits_the_upstreams_protocol(start, upstream, protocol, reply, budget, sent):
    upstream.answer = lambda body: reply(body, Says())
    gateway = await start(keys=keys(1, budget={"tokens": budget}), **speaking(upstream, protocol))
    assert (await ask(gateway, 0)).status == 200
    assert sent.items() <= upstream.requests[0].body.items()


async def test_a_stream_is_charged_as_it_goes_and_put_right_at_its_end(start, upstream):
    gateway = await start(keys=keys(4), models=PRICED)
    piece = json.dumps({"choices": [{"index": 0, "text": "word" * 10}]})
    requests = [(request_in(p, stream=True), chunk({"content": "word" * 10})) for p in CLIENTS]
    requests.append((("/v1/completions", {"model": "m"}), f"data: {piece}\n\n".encode()))
    for number, ((path, body), frame) in enumerate(requests):
        # One frame a read, as from a real model, since those take a shorter way.
        turns = [asyncio.Event() for _ in range(20)]
        pieces = [each for turn in turns for each in (frame, turn)]
        upstream.answer = billing({"stream": True}, 10, 90, *pieces)
        headers, heard = {"x-api-key": f"secret-{number}"}, b""
        async with gateway.session.post(gateway.url + path, json=body, headers=headers) as got:
            for count, turn in enumerate(turns, 1):
                while heard.count(b"word" * 10) < count:
                    heard += await got.content.readany()
                if turn is turns[-1]:
                    tokens, money = await stored(gateway, number)
                    assert (200 < tokens < 250, money) == (True, tokens / 1000), path
                turn.set()
            await got.read()
        assert await stored(gateway, number) == (100, 0.1)


@pytest.mark.outside
async def test_what_was_streamed_before_sigkill_stays_spent(start, upstream, tmp_path):
    text, store = "word" * 1000, f"sqlite:///{tmp_path}/records.db"
    piece = json.dumps({"choices": [{"index": 0, "text": text}]})
    requests = [(request_in(p, stream=True), chunk({"content": text})) for p in CLIENTS]
    completing = {"model": "m", "stream": True, "max_tokens": 1000}
    requests.append((("/v1/completions", completing), f"data: {piece}\n\n".encode()))
    config = {"store": store, "models": PRICED, "keys": keys(4, budget={"tokens": 1500})}
    served = config | {"version": 1, "upstreams": {"u": {"url": upstream.url}}}
    (tmp_path / "c.yaml").write_text(json.dumps(served))
    with serving("--config=c.yaml", cwd=tmp_path) as process:
        async with aiohttp.ClientSession(process.url) as session:
            streams = []
            for number, ((path, body), frame) in enumerate(requests):
                upstream.answer = Script([frame, asyncio.Event()])
                headers = {"x-api-key": f"secret-{number}"}
                streams.append(await session.post(path, json=body, headers=headers))
                await streams[-1].content.readuntil(text.encode())
            charged = "SELECT key FROM spending GROUP BY key HAVING sum(tokens) >= 1000"
            await until(lambda: len(execute(store, charged)) == len(requests))
            process.kill()
            assert process.wait() == -signal.SIGKILL
            for stream in streams:
                with pytest.raises(aiohttp.ClientError):
                    await stream.read()
    restarted = await start(**config)
    for number in range(len(requests)):
        tokens, money = await stored(restarted, number)
        assert (1000 < tokens < 1100, money) == (True, tokens / 1000)
        refused = await ask(restarted, number, max_tokens=600)
        assert refused.json["error"]["code"] == "budget_exhausted"


async def test_replicas_see_what_an_open_call_has_used_and_what_it_gave_back(redis_server):
    key = KeyRules(name="k", budget={"tokens": 10_000})
    one, other = (
        RedisLedger({}, redis_server.url, lambda: "local", Counter(), serves=True) for _ in range(2)
    )

    async def spent():
        for ledger in (one, other, one, other):
            seen = await ledger.claim("k", lambda account: account.spent.get(""))
        return seen.tokens - seen.tokens_back

    async with one.running(), other.running():
        meter = Meter(key, one, lambda *_: None)
        hold = await meter.reserve(CostEstimate(10, 900, 1, None), lambda: Tokens(10, 490))
        charge_open_calls(one)
        assert await spent() == 500
        meter.settle(hold, Tokens(10, 90))
        assert await spent() == 100


async def test_cached_tokens_have_their_price(start, upstream):
    cached = {"prompt_tokens_details": {"cached_tokens": 900}}
    upstream.answer = lambda body: billing(body, 1000, 10, **cached)
    gateway = await start(keys=keys(len(EVERY_WAY) + 1, budget={"money": 50}), models=PRICED)
    for number, (protocol, stream) in enumerate(EVERY_WAY, 1):
        await ask(gateway, number, protocol, stream=stream)
    await gateway.send("POST", "/v1/completions", {"model": "m"}, x_api_key="secret-0")
    for number in range(len(EVERY_WAY) + 1):
        assert await stored(gateway, number) == (1010, 0.2)
    assert parse_price("1000/1000/100").of(Tokens(1000, 10, 0, 900)) == pytest.approx(0.2)


def with_writes_in_messages(body):
    usage = {"input_tokens": 100, "cache_read_input_tokens": 100, "output_tokens": 10}
    usage["cache_creation_input_tokens"] = 800
    usage["cache_creation"] = {"ephemeral_5m_input_tokens": 600, "ephemeral_1h_input_tokens": 200}
    message = {"type": "message", "content": [], "usage": usage}
    if not body.get("stream"):
        return Script.json(message | {"stop_reason": "end_turn"})
    ending = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}}
    begun = {"type": "message_start", "message": message}
    return Script(named([begun, ending, {"type": "message_stop"}]))


def with_writes_in_responses(body):
    usage = {"input_tokens": 1000, "output_tokens": 10}
    usage["input_tokens_details"] = {"cached_tokens": 100, "cache_write_tokens": 800}
    reply = {"status": "completed", "output": [], "usage": usage}
    ending = {"type": "response.completed", "response": reply}
    return Script(named([ending])) if body.get("stream") else Script.json(reply)


def with_writes_in_chat(body):
    details = {"cached_tokens": 100, "cache_write_tokens": 800}
    return billing(body, 1000, 10, prompt_tokens_details=details)


@pytest.mark.parametrize(
    ("spoken", "answer", "by_default", "as_given"),
    [
        ("messages", with_writes_in_messages, 1.27, 2.32),
        ("responses", with_writes_in_responses, 1.12, 1.72),
        ("chat", with_writes_in_chat, 1.12, 1.72),
    ],
)
async def test_cache_writes_have_their_price(start, upstream, spoken, answer, by_default, as_given):
    given = PRICED["m"]["price"] | {"cache_write": 2000, "cache_write_1h": 5000}
    cases = [*((way, "m", by_default) for way in EVERY_WAY), (EVERY_WAY[0], "given", as_given)]
    config = {"models": PRICED | {"given": {"price": given}}, **speaking(upstream, spoken)}
    gateway = await start(keys=keys(len(cases), budget={"money": 500}), record="all", **config)
    upstream.answer = answer
    for number, ((protocol, stream), model, money) in enumerate(cases):
        answered = await ask(gateway, number, protocol, stream=stream, model=model)
        assert await stored(gateway, number) == (1010, money)
        assert (await gateway.record(answered, f"secret-{number}"))["usage"]["input_tokens"] == 1000


async def test_what_is_set_aside_covers_a_write_to_the_cache():
    meter = Meter(KeyRules(name="k", budget={"money": 3}), Ledger({}), lambda *_: None)
    need = CostEstimate(1100, 1, 1, Price(input=1000, output=0), longest=1)
    await meter.reserve(need)
    with pytest.raises(LimitReached):
        await meter.reserve(need)


async def test_a_server_that_reports_zeros_is_not_free(start, upstream):
    upstream.answer = lambda body: billing(body, 0, 0)
    gateway = await start(keys=keys(len(EVERY_WAY) + 1))
    for number, (protocol, stream) in enumerate(EVERY_WAY, 1):
        await ask(gateway, number, protocol, stream=stream)
    await gateway.send("POST", "/v1/completions", {"model": "m"}, x_api_key="secret-0")
    for number in range(len(EVERY_WAY) + 1):
        assert (await stored(gateway, number))[0] > 0


async def test_relayed_calls_are_recorded(start, upstream):
    gateway = await start(record="all")
    usage = {"prompt_tokens": 3, "completion_tokens": 2}
    reply = json.dumps({"choices": [{"index": 0, "text": "Two words"}], "usage": usage}).encode()
    streamed = Script([b"data: " + reply[:40], reply[40:] + b"\n\n", DONE])
    for upstream.answer in (Script.json(reply), streamed):
        body = {"model": "m", "prompt": "Say"}
        record = await gateway.record(await gateway.send("POST", "/v1/completions", body))
        assert (record["origin"], record["protocol"]) == ("relayed", "completions")
        assert (record["request"], record["reply"]["choices"][0]["text"]) == (body, "Two words")
        assert (record["usage"]["input_tokens"], record["usage"]["output_tokens"]) == (3, 2)
    for page in ("/console", "/console/exchanges", f"/console/exchanges/{record['id']}"):
        assert (await gateway.send("GET", page)).status == 200
    upstream.answer = Script.json(ERROR, 400)
    await gateway.send("POST", "/v1/embeddings", {"model": "e", "input": "a"})
    record = await latest_record(gateway)
    assert (record["protocol"], record["status"]) == ("embeddings", 400)
    assert record["usage"]["input_tokens"] == 0


async def test_a_relayed_call_is_charged_and_never_changed(start, upstream):
    upstream.answer = Script.json({"usage": {"input_tokens": 100}})
    routes = ["completions", "embeddings", "audio"]
    gateway = await start(keys=keys(1, budget={"tokens": 1000}, routes=routes))
    bodies = [b'{"model": "m"}', json.dumps({"input": [[12345] * 800]}).encode(), b"\x00sound"]
    for route, raw in zip(routes, bodies, strict=True):
        assert (await gateway.send("POST", f"/v1/{route}", raw, x_api_key="secret-0")).status == 200
        assert upstream.requests[-1].raw == raw
    assert (await stored(gateway, 0))[0] == 300
