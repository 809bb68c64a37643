import asyncio
import email.utils
import time

import pytest

from cotgate import Finding
from cotgate.errors import ConfigError, GatewayError
from cotgate.testing import Script, ScriptedUpstream, chunk
from cotgate.upstreams.failover import retry_after
from tests.sample_plugins import COMMON, check

DOWN = Script.json({"error": {"message": "Down."}}, 503)


@pytest.fixture
async def second():
    async with ScriptedUpstream("Second.") as server:
        yield server


@pytest.fixture
def pair(start, upstream, second):
    async def start_one(policy=(), config=None, **model):
        upstreams = {"a": {"url": upstream.url}, "b": {"url": second.url}}
        models = {"m": model, "spare": {"upstream": "b", "name": "other"}}
        return await start(policy, upstreams=upstreams, models=models, record="all", **config or {})

    return start_one


async def test_replicas_take_turns_and_a_failed_one_cools_down(pair, upstream, second):
    gateway = await pair(upstream=["a", "b"])
    assert [(await gateway.chat()).joined() for _ in range(4)] == ["Hello.", "Second."] * 2
    upstream.answer = DOWN
    assert [(await gateway.chat()).joined() for _ in range(5)] == ["Second."] * 5
    assert len(upstream.requests) == 3
    upstream.answer, second.answer = "Back.", DOWN
    assert (await gateway.chat()).joined() == "Back."


async def test_retry_waits_for_retry_after(pair, upstream):
    times = []

    def answer(body):
        times.append(time.monotonic())
        return "Now." if times[1:] else Script.json({"error": {}}, 429, retry_after="1")

    upstream.answer = answer
    assert (await (await pair(retries=1)).chat()).joined() == "Now."
    assert times[1] - times[0] >= 0.99


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(
    "failure",
    [
        DOWN,
        Script([], cut=True),
        Script([asyncio.Event()]),
        Script.json({"error": {"message": "x"}}),
    ],
    ids=["status", "cut", "silent", "under 200"],
)
async def test_fallback_answers_after_the_retries(pair, upstream, second, failure, stream):
    upstream.answer = failure
    gateway = await pair(retries=1, fallbacks="spare", timeout=0.3)
    answered = await gateway.chat(stream=stream)
    assert (answered.joined(), second.requests[0].body["model"]) == ("Second.", "other")
    assert bool(answered.chunks) == stream
    record = await gateway.record(answered)
    assert [attempt["upstream"] for attempt in record["attempts"]] == ["a", "a", "b"]
    assert (record["error"], record["delivered_attempt"]) == (None, 2)


async def test_no_second_try_after_the_first_byte_or_for_the_clients_mistake(
    pair, upstream, second
):
    gateway = await pair(retries=2, fallbacks=["spare"])
    upstream.answer = Script([chunk({"content": "Half"}), 0.05], cut=True)
    assert (await gateway.chat(stream=True)).chunks[-1]["error"]["code"] == "upstream_cut"
    upstream.answer = Script.json({"error": {"message": "Bad."}}, 400)
    assert (await gateway.chat()).status == 400
    assert (len(upstream.requests), second.requests) == (2, [])


@pytest.mark.parametrize("mode", ["background", "gate"])
async def test_probes_go_to_the_replica_that_replied(pair, upstream, second, mode):
    async def probing(exchange, client):
        replies = [await client.complete({"messages": []}) for _ in range(3)]
        return Finding(label="fine", detail={"heard": [reply.first.text for reply in replies]})

    plugins = {"plugins": [check(probing)]}
    gateway = await pair([{"probing": {"sample": 1, "mode": mode}}], plugins, upstream=["a", "b"])
    for upstream.answer in ("Hello.", "Hello.", DOWN, DOWN):
        answered = await gateway.chat()
        (finding,) = (await gateway.record(answered))["findings"]
        assert finding["detail"]["heard"] == [answered.joined()] * 3


async def test_a_clients_credential_goes_to_no_other_models_server(start, upstream, second):
    async def judged(exchange, client):
        await client.complete({"model": "m", "messages": [{"role": "user", "content": "?"}]})
        await client.complete({"model": "spare", "messages": [{"role": "user", "content": "?"}]})
        return Finding(label="fine")

    answers = iter([DOWN, "Fine."])
    upstream.answer = lambda body: next(answers)
    gateway = await start(
        [{"judged": {"mode": "gate"}}],
        plugins=[check(judged)],
        upstreams={"a": {"url": upstream.url}, "b": {"url": second.url}},
        models={"m": {"fallbacks": "spare"}, "spare": {"upstream": "b"}},
    )
    assert (await gateway.chat(key="theirs")).joined() == "Second."
    sent = [[r.headers.get("authorization") for r in each.requests] for each in (upstream, second)]
    assert sent == [["Bearer theirs"] * 2, [None] * 2]


async def test_fallback_may_not_go_round_its_own_policy(start):
    models = {"m": {"fallbacks": ["kept"]}, "kept": {"policy": "private"}}
    with pytest.raises(ConfigError, match="go round"):
        await start(models=models, policies={"private": ["hide"]}, plugins=COMMON)
    with pytest.raises(ConfigError, match='unknown model "kept"'):
        await start(models={"m": models["m"]})


def test_retry_after_in_each_form():
    later = email.utils.formatdate(time.time() + 1000, usegmt=True)
    given = ["2", "0.5", later, "-1", "inf", "nan", "soon", ""]
    waits = [retry_after(GatewayError(429, "", "", [(b"retry-after", g.encode())])) for g in given]
    assert waits == [2, 0.5, pytest.approx(1000, abs=60), 0, 0, 0, 0, 0]


async def test_keep_alive_comment_is_not_the_replys_beginning(pair, upstream):
    upstream.answer = Script([b": working\n\n", 0.01, chunk(None, error={"message": "Down."})])
    assert (await (await pair(fallbacks="spare")).chat(stream=True)).joined() == "Second."


async def test_requests_that_only_one_server_can_take(start, upstream):
    upstream.answer = DOWN
    upstreams = {name: {"url": upstream.url, "protocols": ["responses"]} for name in "ab"}
    upstreams["chat"] = {"url": upstream.url}
    models = {"m": {"fallbacks": "c"}, "c": {"upstream": "chat"}, "two": {"upstream": ["a", "b"]}}
    gateway = await start(upstreams=upstreams, models=models)
    body = {"input": "Hi", "previous_response_id": "resp_1"}
    sent = [await gateway.send("POST", "/v1/responses", body | {"model": m}) for m in ("m", "two")]
    assert ([answered.status for answered in sent], len(upstream.requests)) == ([503, 400], 1)
