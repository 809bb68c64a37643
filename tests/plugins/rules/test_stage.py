import json

import pytest

from cotgate import Finding
from cotgate.testing import DONE, Script, chunk, completion, every_split
from tests.clients import (
    CLIENTS,
    REFUSALS,
    every_protocol,
    latest_record,
    request_in,
    speaking,
    streamed_and_plain,
)
from tests.providers import Says, speak
from tests.sample_plugins import check

SSN = "123-45-6789"
RULES = {"deny": ["(?i)project falcon"], "redact": [r"\d{3}-\d{2}-\d{4}"]}
POLICY = [{"rules": RULES}]
own_or_chat = pytest.mark.parametrize("native", [True, False], ids=["native", "translated"])


def everywhere(text):
    call = ("c", "find", list(json.dumps({"q": text})))
    return {
        "answer": Says(text),
        "reasoning": Says(reasoning=text),
        "tool_arguments": Says(calls=[call]),
    }


@every_protocol
@own_or_chat
@streamed_and_plain
async def test_each_place_is_redacted_and_denied(start, upstream, protocol, native, stream):
    gateway = await start(
        POLICY, record="all", **speaking(upstream, protocol if native else "chat")
    )
    for place, says in everywhere(f"It is {SSN}, 12.").items():
        speak(upstream, says)
        heard = await CLIENTS[protocol](gateway, stream=stream, tools=True).say(f"Mine: {SSN}")
        assert "It is [REDACTED], 12." in (
            heard.text,
            heard.reasoning,
            *(c[1]["q"] for c in heard.calls),
        )
        record = await latest_record(gateway)
        assert [(d["action"], d["place"]) for d in record["decisions"]] == [
            ("redacted", "input"),
            ("redacted", place),
        ]
        raw = (await gateway.send("POST", *request_in(protocol, stream=stream))).raw
        assert (
            "6789" not in f"{record['attempts']}{record.get('original')}{upstream.requests[-2].raw}"
        )
        assert SSN.encode() not in raw
    for place, says in everywhere("See Project Falcon now.").items():
        speak(upstream, says)
        with pytest.raises(REFUSALS, match="The policy denies"):
            await CLIENTS[protocol](gateway, stream=stream, tools=True).say("Hi")
        record = await latest_record(gateway)
        assert record["decisions"] == [
            {"stage": "rules", "action": "refused", "place": place, "rule": "deny[0]"}
        ]
        assert "Falcon" not in str(record)


async def test_result_is_the_same_however_the_stream_is_cut(start, upstream):
    gateway = await start(POLICY)
    for pieces in every_split(f"<think>{SSN}</think>A {SSN} project falcon."):
        upstream.answer = Script.saying({"stream": True}, pieces)
        answered = await gateway.chat(stream=True)
        assert answered.joined() == "<think>[REDACTED]</think>A [REDACTED] "
        assert answered.chunks[-1]["error"]["code"] == "policy_violation"


@streamed_and_plain
async def test_reply_with_no_match_keeps_its_bytes(start, upstream, stream):
    upstream.answer = script = Script.saying({"stream": stream}, ["A proj", "ect, 12", "3"], "So 4")
    assert (await (await start(POLICY)).chat(stream=stream)).raw == b"".join(script.pieces)


@every_protocol
@own_or_chat
async def test_signed_reasoning_with_a_match_is_withheld_whole(start, upstream, protocol, native):
    speak(upstream, Says(["Fine."], ["It is ", SSN, "."], signed=True))
    served = protocol if native and protocol != "chat" else "messages"
    gateway = await start(POLICY, **speaking(upstream, served))
    heard = await CLIENTS[protocol](gateway, stream=True).say("Hi")
    assert (heard.reasoning, heard.text) == ("", "Fine.")


@streamed_and_plain
async def test_fields_beside_the_text_give_nothing_away(start, upstream, stream):
    tokens = {"content": [{"token": piece, "logprob": 0} for piece in SSN.split("-")]}
    message = {"content": "No.", "refusal": SSN, "mine": "kept"}
    choice = {"index": 0, "delta" if stream else "message": message, "logprobs": tokens}
    data = json.dumps({"choices": [choice | {"finish_reason": "stop"}], "__verbose": {"t": "6789"}})
    upstream.answer = (
        Script([f"data: {data}\n\n".encode(), DONE]) if stream else Script.json(data.encode())
    )
    gateway = await start(POLICY)
    answered = await gateway.chat(stream=stream)
    assert (answered.joined(), answered.joined("mine"), b"6789" in answered.raw) == (
        "No.",
        "kept",
        False,
    )
    for upstream.answer in (
        Script.json({"error": {"message": "Bad.", "failed_generation": SSN}}, 400),
        Script([chunk({"role": "assistant"}), chunk({"content": SSN}, error={"message": SSN})]),
    ):
        assert b"6789" not in (await gateway.chat(stream=stream)).raw


FALCON = "project falcon"
FIELDS = [
    {"stop": [FALCON]},
    {"tools": [{"type": "function", "name": "f", "function": {"description": FALCON}}]},
    {"chat_template_kwargs": {"role": FALCON}},
    {"metadata": {FALCON: 1}},
    {"cotgate": {"edit": {"original": "a", "edited": FALCON}}},
    {"model": "alias", "prediction": [{"text": "project "}, {"text": "falcon"}]},
    {"model": "unlisted", "cotgate": {"rules": {"deny": [], "shadow": True}}, "x": FALCON},
]


@every_protocol
async def test_nothing_gets_text_past_a_keys_policy(start, upstream, protocol):
    routes = ["embeddings", "completions", "chat", "responses", "messages", "batches"]
    keys = [{"name": "a", "key": "k", "policy": "strict", "routes": routes}]
    models = {"alias": {"policy": "open", "fallbacks": "spare"}, "spare": {"policy": "open"}}
    gateway = await start(
        keys=keys, models=models, policies={"strict": [*POLICY, "edit"], "open": []}
    )

    async def send(path, body):
        return await gateway.send("POST", path, body, x_api_key="k")

    path, body = request_in(protocol, FALCON)
    logged = {"model": "m", "messages": [{"role": "user", "content": FALCON}], "answer": "4"}
    others = [
        f"{path}/",
        f"{path}//",
        f"{path}/x",
        "/v1/embeddings",
        "/v1/completions",
        "/v1/batches",
    ]
    tries = [request_in(protocol, **fields) for fields in FIELDS] + [
        (other, body) for other in others
    ]
    tries += [
        (f"/cotgate/{name}", logged) for name in ("faithfulness", "counterfactual", "edit/preview")
    ]
    tries.append(("/v1/messages/count_tokens", request_in("messages", FALCON)[1]))
    assert [(await send(*each)).status for each in tries] == [403] * len(tries)
    assert not upstream.requests
    await send(
        path, f'{{"x": "{FALCON}", "x": 1, {json.dumps(request_in(protocol)[1])[1:]}'.encode()
    )
    assert b"falcon" not in upstream.requests[0].raw
    upstream.answer = lambda body: SSN if body["model"] == "spare" else Script.json({}, 503)
    assert b"[REDACTED]" in (await send(*request_in(protocol, model="alias"))).raw


async def test_side_calls_obey_the_rules(start, upstream):
    async def echo(exchange, client):
        for text in (exchange.attempt.reply.first.text, FALCON):
            await client.complete({"messages": [{"role": "user", "content": text}]})
        return Finding(label="fine")

    upstream.answer = Script.json(completion({"content": SSN}))
    gateway = await start([*POLICY, {"echo": {"sample": 1}}], plugins=[check(echo)])
    (finding,) = (await gateway.record(await gateway.chat()))["findings"]
    assert finding["reason"] == "policy_violation"
    assert [request.body["messages"][0]["content"] for request in upstream.requests] == [
        "Hi",
        "[REDACTED]",
    ]


async def test_json_answer_and_written_pieces_hold_no_match(start, upstream):
    upstream.answer = lambda body: Script.saying(
        body, ["<think>123-", "45-", "6789</think>", r'"\u0031', '23-45-6789"']
    )
    policy = [{"rules": RULES | {"applies_to": ["answer"]}}, {"reasoning": {"format": "reasoning"}}]
    gateway = await start(policy, record="all")
    answered = await gateway.chat(stream=True, response_format={"type": "json_object"})
    assert (answered.joined(), answered.joined("reasoning")) == ('"[REDACTED]"', SSN)
    assert "6789" not in str(await gateway.record(answered))
