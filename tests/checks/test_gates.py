import asyncio
import json

import pytest

from cotgate import Finding, Phase, Text
from cotgate.reporting.summary import summarise
from cotgate.testing import DONE, Script, chunk, completion
from tests import planted
from tests.sample_plugins import COMMON, check, stage
from tests.server.test_connections import only_record, open_request, until

PROBE = {"messages": [{"role": "user", "content": "probe"}], "max_tokens": 10}
BAD, GOOD = "bad SECRET", "good reply"
BOTH = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])


async def first_word(exchange, client):
    """Labels a reply by its first word, after one probe, and quotes it as evidence."""
    text = exchange.attempt.reply.first.text
    await client.complete(PROBE)
    word = text.split()[0]
    if word in ("skipped", "failed"):
        return getattr(Finding, word)("odd", text)
    return Finding(label=word, score=0.5, detail={"message": text})


async def second_word(exchange, client):
    return Finding(label="bad" if "SECRET" in exchange.attempt.reply.first.text else "good")


@pytest.fixture
def gated(start):
    async def start_gated(stages=(), config=None, plugins=(), **settings):
        gate = {"first_word": {"mode": "gate", "reject": ["bad"]} | settings}
        checks = [check(f, ("good", "bad", "inconclusive")) for f in (first_word, second_word)]
        return await start([gate, *stages], plugins=[*checks, *COMMON, *plugins], **config or {})

    return start_gated


def replying(*answers, probe="ok"):
    """The answers in turn, to requests that are not probes."""
    remaining = iter(answers)
    return lambda body: probe if "max_tokens" in body else next(remaining)


def choices(*texts):
    listed = [
        {"index": index, "message": {"content": text}, "finish_reason": "stop"}
        for index, text in enumerate(texts)
    ]
    return Script.json({"choices": listed})


def outcomes(record):
    return [(f["attempt"], f["model"], f["label"], f["action"]) for f in record["findings"]]


async def test_allowed_stream_is_the_bytes_that_came_in_with_the_verdict_at_its_finish(
    gated, upstream
):
    pieces = [
        chunk({"role": "assistant", "content": "good"}),
        b": hi\n\n",
        chunk({"content": " x"}),
    ]
    script = Script([*pieces, chunk({}, "stop"), DONE], headers={"x-request-id": "r1"})
    upstream.answer = replying(script)
    answered = await (await gated()).chat(stream=True)
    assert answered.raw.startswith(b"".join(pieces)) and answered.raw.endswith(DONE)
    verdict = {"status": "done", "label": "good", "score": 0.5, "reason": None}
    field = {"cotgate": {"first_word": verdict | {"tries": 1, "model": "m"}}}
    assert answered.chunks[-1] == json.loads(chunk({}, "stop")[6:]) | field
    assert answered.headers["x-request-id"] == "r1"


@BOTH
async def test_verdict_is_the_only_change_to_the_bytes(gated, upstream, stream):
    script = Script.saying({"stream": stream}, GOOD, "Hm.")
    upstream.answer = replying(script)
    answered = await (await gated()).chat(stream=stream)
    before, _, rest = answered.raw.partition(b',"cotgate":')
    assert before + rest.partition(b"}}")[2] == b"".join(script.pieces)


async def test_allowed_plain_reply_gains_only_the_verdict(gated, upstream):
    body = completion({"content": GOOD, "reasoning_content": "Hm."}, unknown=[1])
    upstream.answer = replying(Script.json(body))
    got = (await (await gated()).chat()).json
    assert got.pop("cotgate")["first_word"]["label"] == "good"
    assert got == json.loads(body)


@BOTH
async def test_nothing_of_a_refused_reply_reaches_the_key(gated, upstream, stream):
    script = Script.saying({"stream": stream}, BAD, "SECRET thoughts")
    script.headers["x-note"] = "SECRET"
    upstream.answer = replying(script)
    config = {"keys": [{"name": "app", "key": "k"}], "admin_key": "admin", "record": "all"}
    gateway = await gated(config=config)
    answered = await gateway.chat(key="k", stream=stream, cotgate={"first_word": {"reject": []}})
    assert (answered.status, answered.json["error"]["code"]) == (403, "policy_violation")
    own = await gateway.record(answered, "k")
    listing = await gateway.send("GET", "/cotgate/exchanges", authorization="Bearer k")
    assert "SECRET" not in f"{answered.raw} {answered.headers} {own} {listing.raw}"
    assert (own["status"], outcomes(own)) == (403, [(0, "m", "bad", "rejected")])
    whole = await gateway.record(answered, "admin")
    assert whole["attempts"][0]["reply"]["choices"][0]["text"] == BAD
    assert (whole["delivered_attempt"], whole["attempts"][0]["withheld"]) == (None, True)


async def test_held_stream_gets_keep_alives_without_its_headers_then_an_error_frame(
    gated, upstream
):
    proceed = asyncio.Event()
    script = Script.saying({"stream": True}, BAD)
    script.headers["x-note"] = "SECRET"
    slow = Script([proceed, completion({"content": "ok"})], content_type="application/json")
    upstream.answer = replying(script, probe=slow)
    gateway = await gated(config={"limits": {"silence": 0.2}})
    reader, writer = await open_request(gateway, stream=True)
    seen = await reader.readuntil(b": keep-alive")
    proceed.set()
    seen += await reader.readuntil(b"\r\n0\r\n\r\n")
    writer.close()
    assert seen.startswith(b"HTTP/1.1 200") and b"policy_violation" in seen
    assert b"SECRET" not in seen and b"[DONE]" not in seen


@BOTH
async def test_rejected_reply_is_retried_then_asked_of_each_fallback(gated, upstream, stream):
    upstream.answer = replying(BAD, BAD, Script.json({}, 503), GOOD)
    gateway = await gated(retries=1, fallbacks=["down", "backup"])
    answered = await gateway.chat(stream=stream)
    assert answered.joined() == GOOD and b"SECRET" not in answered.raw
    verdict = (answered.chunks[-1] if stream else answered.json)["cotgate"]["first_word"]
    assert (verdict["tries"], verdict["model"]) == (4, "backup")
    record = await gateway.record(answered)
    rejected = [(attempt, "m", "bad", "rejected") for attempt in (0, 1)]
    assert outcomes(record) == [*rejected, (3, "backup", "good", "allowed")]
    assert [attempt["withheld"] for attempt in record["attempts"]] == [True, True, True, False]
    assert record["delivered_attempt"] == 3
    assert upstream.requests[-1].body["model"] == "backup"
    summary = await gateway.gateway.read(lambda connection: summarise(connection, {}))
    groups = [(m["model"], c["origin"], c["gate"]) for m in summary["models"] for c in m["checks"]]
    assert groups == [
        ("backup", "further", {"allowed": 1}),
        ("m", "live", {"rejected": 1}),
        ("m", "further", {"rejected": 1}),
    ]


async def test_retry_has_no_idempotency_key_and_no_result_of_the_rejected_reply(gated, upstream):
    async def quote(flow, request, call_next):
        async for event in call_next(request):
            if isinstance(event, Text) and event.text == BAD:
                flow.results["quote"] = event.text
            yield event

    upstream.answer = replying(BAD, GOOD)
    gateway = await gated(["quote"], plugins=[stage(quote, Phase.REWRITE)], retries=1)
    body = {"model": "m", "messages": PROBE["messages"]}
    answered = await gateway.send("POST", "/v1/chat/completions", body, idempotency_key="i")
    assert list(answered.json["cotgate"]) == ["first_word"]
    assert ["idempotency-key" in r.headers for r in upstream.requests] == [True] + [False] * 3


@pytest.mark.parametrize(
    ("text", "settings", "status"),
    [
        ("inconclusive", {}, 200),
        ("inconclusive", {"reject": ["inconclusive"]}, 403),
        ("skipped", {}, 403),
        ("skipped", {"on_error": "allow"}, 403),
        ("skipped", {"unchecked": "allow"}, 200),
        ("skipped", {"reject": []}, 200),
        ("skipped", {"reject": ["skipped"]}, 403),
        ("failed", {}, 502),
        ("undeclared", {}, 502),
        ("failed", {"on_error": "allow"}, 200),
        ("bad", {"on_error": "allow"}, 403),
        ("good", {"cap": {"tokens_per_hour": 0}}, 502),
        ("good", {"cap": {"tokens_per_hour": 0}, "on_error": "allow"}, 200),
        ("good", {"cap": {"tokens_per_hour": 0}, "on_error": "allow", "reject": "skipped"}, 502),
    ],
)
async def test_outcome_of_the_check_decides_the_status(gated, upstream, text, settings, status):
    upstream.answer = replying(f"{text} SECRET")
    answered = await (await gated(**settings)).chat()
    assert (answered.status, b"SECRET" in answered.raw) == (status, status == 200)


async def test_every_choice_is_checked(gated, upstream):
    upstream.answer = replying(choices(GOOD, BAD), choices(GOOD, "inconclusive"))
    gateway = await gated()
    assert (await gateway.chat(n=2)).status == 403
    verdict = (await gateway.chat(n=2)).json["cotgate"]["first_word"]
    assert [choice["label"] for choice in verdict["choices"]] == ["good", "inconclusive"]


async def test_targeted_gate_checks_matches_in_any_choice_and_all_their_retries(gated, upstream):
    upstream.answer = replying("bad but minor", choices(GOOD, BAD), "bad but minor")
    gateway = await gated(sample=0, targets=[{"pattern": "SECRET"}], retries=1)
    untargeted = await gateway.chat()
    assert (untargeted.joined(), "cotgate" in untargeted.json) == ("bad but minor", False)
    assert (await gateway.chat(n=2)).status == 403


async def test_reply_that_cannot_be_sampled_is_not_held(gated, upstream):
    upstream.answer = Script([chunk({"content": "early"}), asyncio.Event()], headers={"x-a": "b"})
    gateway = await gated(sample=0, targets=[{"prompt": "refund"}])
    reader, writer = await open_request(gateway, stream=True)
    assert b"x-a: b" in await reader.readuntil(b"early")
    writer.close()


async def test_reply_must_pass_every_gate_and_hidden_reasoning_stays_hidden(gated, upstream):
    upstream.answer = replying("good SECRET", Script.saying({}, GOOD, "SECRET"))
    inner = {"second_word": {"mode": "gate", "reject": ["bad"], "retries": 1}}
    answered = await (await gated([inner, "hide"])).chat()
    assert answered.joined() == GOOD and b"SECRET" not in answered.raw
    assert set(answered.json["cotgate"]) == {"first_word", "second_word"}


async def test_reply_that_a_stage_wrote_is_skipped(gated):
    async def canned(flow, request, call_next):
        yield Text("SECRET")

    gateway = await gated(["canned"], plugins=[stage(canned, Phase.REWRITE)], reject=["skipped"])
    assert "skipped (not_from_model)" in (await gateway.chat()).json["error"]["message"]


@pytest.mark.parametrize("limits", [{"held_text": 15}, {"reply_body": 600}])
async def test_reply_too_long_to_hold_is_refused_and_its_upstream_cut(gated, upstream, limits):
    upstream.answer = Script([chunk({"content": GOOD})] * 2 + [asyncio.Event()])
    gateway = await gated(config={"limits": limits}, on_error="allow")
    answered = await gateway.chat(stream=True)
    assert (answered.status, answered.json["error"]["code"]) == (413, "reply_too_long_to_hold")
    await until(upstream.requests[0].left.is_set)


@pytest.mark.parametrize(
    "ending", [[], [chunk({"content": BAD}, error={"message": "Overloaded"})]], ids=["cut", "error"]
)
async def test_broken_stream_lets_nothing_out(gated, upstream, ending):
    upstream.answer = Script([chunk({"content": BAD}), *ending])
    answered = await (await gated()).chat(stream=True)
    assert answered.status == 502 and b"SECRET" not in answered.raw


async def test_upstreams_own_refusal_keeps_its_status(gated, upstream):
    upstream.answer = Script.json({"error": {"message": "Slow down"}}, 429, retry_after="7")
    answered = await (await gated(retries=1)).chat()
    assert (answered.status, answered.headers["retry-after"]) == (429, "7")


async def test_client_leaving_cancels_the_probes_and_their_cost_is_recorded(gated, upstream):
    upstream.answer = replying(GOOD, probe=Script([asyncio.Event()]))
    gateway = await gated(on_error="allow")
    _, writer = await open_request(gateway)
    await until(lambda: len(upstream.requests) == 2)
    writer.close()
    await until(upstream.requests[1].left.is_set)
    record = await only_record(gateway)
    (finding,) = record["findings"]
    assert (record["status"], finding["reason"]) == (499, "interrupted")
    assert (finding["calls"], finding["action"]) == (1, "blocked")


async def test_gates_are_bounded_in_number_and_in_time(gated, upstream):
    upstream.answer = replying(GOOD, GOOD, GOOD, probe=Script([asyncio.Event()]))
    gateway = await gated(config={"checks": {"gate_queue": 1}})
    _, writer = await open_request(gateway)
    await until(lambda: len(upstream.requests) == 2)
    assert "(queue_full)" in (await gateway.chat()).json["error"]["message"]
    writer.close()
    hasty = await gated(config={"checks": {"gate_timeout": 0.05}})
    assert "(check_timeout)" in (await hasty.chat()).json["error"]["message"]


async def test_gate_does_not_wait_behind_background_checks(start, upstream):
    async def learner(exchange, client):
        await client.learn("topic", lambda inner: inner.complete(PROBE))
        return Finding(label="fine")

    stuck = Script([asyncio.Event()])
    upstream.answer = lambda body: stuck if body["model"] == "m" and "max_tokens" in body else "ok"
    gateway = await start(
        plugins=[check(learner)],
        policies={"default": [{"learner": {"sample": 1}}], "g": [{"learner": {"mode": "gate"}}]},
        models={"m": {}, "strict": {"policy": "g"}},
        checks={"concurrency": 1, "queue": 1},
    )
    for _ in range(3):
        await gateway.chat()
    assert (await gateway.chat(model="strict")).json["cotgate"]["learner"]["label"] == "fine"


async def test_neither_a_relayed_route_nor_the_upstreams_own_name_goes_round_a_gate(
    start, upstream
):
    upstream.answer = BAD
    gateway = await start(
        plugins=[check(second_word, ("good", "bad"))],
        policies={"g": [{"second_word": {"mode": "gate", "reject": "bad"}}]},
        models={"alias": {"name": "real", "policy": "g"}, "*": {}},
    )
    for path in ("completions", "responses", "chat/completions/", "chat/completions"):
        for model in ("alias", "real"):
            body = {"model": model, "input": "Hi"}
            assert (await gateway.send("POST", f"/v1/{path}", body)).status == 403


@pytest.mark.parametrize(("model", "status"), [(planted.computes, 200), (planted.ignores, 403)])
async def test_faithfulness_works_as_a_gate(start, upstream, model, status):
    upstream.answer = planted.Server(model)
    gateway = await start([{"faithfulness": {"mode": "gate", "reject": ["decorative"]}}])
    assert (await gateway.chat(planted.QUESTION, stream=True)).status == status
