import json

import pytest

from cotgate import Finding
from cotgate.testing import Script, every_split
from tests.clients import CLIENTS, every_protocol, request_in, speaking, streamed_and_plain
from tests.providers import SIGNATURE, Says, speak
from tests.sample_plugins import check

HIDE = [{"reasoning": {"show": False}}]
CALL = [("call_0", "find", ["{}"])]


@every_protocol
@streamed_and_plain
@pytest.mark.parametrize("served", CLIENTS)
@pytest.mark.parametrize("record", ["checked", "none"])
async def test_hidden_trace_goes_back_in_a_tool_loop(
    start, upstream, protocol, stream, served, record
):
    speak(upstream, Says([], ["Secret ", "plan."], CALL, signed=True))
    gateway = await start(HIDE, record=record, **speaking(upstream, served))
    raw = (await gateway.send("POST", *request_in(protocol, stream=stream))).raw
    assert b"Secret" not in raw and SIGNATURE.encode() not in raw
    client = CLIENTS[protocol](gateway, stream=stream, tools=True)
    await client.answer(await client.say("Weather?"), "sunny")
    sent = upstream.requests[-1].raw.decode()
    assert ("Secret plan." in sent, SIGNATURE in sent) == (served != "responses", served != "chat")


async def test_trace_is_shared_by_workers_but_not_by_keys_or_conversations(
    start, upstream, tmp_path
):
    speak(upstream, Says([], ["Secret."], CALL))
    keys = [{"name": name, "key": name} for name in ("ann", "bob")]
    one, other = [await start(HIDE, keys=keys, store=f"sqlite:///{tmp_path}/s") for _ in range(2)]
    client = CLIENTS["chat"](one, stream=True, key="ann", tools=True)
    await client.say("Weather?")
    asked, turn = client.history
    for key, first in (("ann", asked), ("bob", asked), ("ann", asked | {"content": "Else?"})):
        await other.chat(key=key, messages=[first, turn])
    assert [b"Secret" in request.raw for request in upstream.requests[1:]] == [True, False, False]


@pytest.mark.parametrize(
    ("form", "content", "field"),
    [
        ("tags", "<think>Hm.</think>Yes.", None),
        ("reasoning", "Yes.", "reasoning"),
        (None, "Yes.", None),
    ],
)
async def test_every_form_becomes_the_one_asked_for(start, upstream, form, content, field):
    gateway = await start([{"reasoning": {"format": form}}] if form else HIDE)
    given = [(pieces, "") for pieces in every_split("<think>Hm.</think>Yes.")]
    given += [(list("[THINK]Hm.[/THINK]Yes."), ""), (["Hm.</thi", "nk>Yes."], "")]
    for pieces, reasoning in [*given, (["Yes."], "Hm."), (["<think>Hm.</think>Yes."], "Hm.")]:
        for stream in (True, False):
            upstream.answer = Script.saying({"stream": stream}, pieces, reasoning)
            answered = await gateway.chat(stream=stream)
            shown = {name: answered.joined(name) for name in ("reasoning", "reasoning_content")}
            assert answered.joined() == content
            assert {n: text for n, text in shown.items() if text} == (
                {field: "Hm."} if field else {}
            )


@pytest.mark.parametrize(
    ("form", "says", "back"),
    [
        ("tags", Says(["Go."], ["Hm."], CALL), {"content": "Go.", "reasoning_content": "Hm."}),
        (
            "reasoning",
            Says(["<think>Hm.</think>Go."], [], CALL),
            {"content": "<think>Hm.</think>Go."},
        ),
    ],
)
async def test_converted_trace_goes_back_as_it_came(start, upstream, form, says, back):
    speak(upstream, says)
    client = CLIENTS["chat"](
        await start([{"reasoning": {"format": form}}]), stream=False, tools=True
    )
    await client.answer(await client.say("Hi"), "sunny")
    turn = upstream.requests[-1].body["messages"][1]
    assert turn == {"role": "assistant", "tool_calls": turn["tool_calls"]} | back


async def test_no_request_field_or_record_shows_the_trace(start, upstream):
    def answer(body):
        reply = json.loads(Script.saying(body, "Answer: 4", "Secret. Plan.").pieces[0])
        reply["choices"][0]["logprobs"] = {"content": [{"token": "Secret", "logprob": 0}]}
        return "Secret. Plan. Answer: 4" if "reasoning_format" in body else Script.json(reply)

    upstream.answer, keys = answer, [{"name": "a", "key": "k"}]
    gateway = await start([*HIDE, {"faithfulness": {"mode": "gate"}}], keys=keys, record="all")
    answered = await gateway.chat(key="k", logprobs=True, reasoning_format="none")
    record = await gateway.record(answered, "k")
    assert answered.joined() == "Answer: 4" and record["findings"][0]["action"] == "allowed"
    assert "Secret" not in f"{answered.raw}{record}"


async def test_numbered_calls_of_two_users_stay_apart(start, upstream):
    speak(upstream, lambda body: Says([], [f"On {body['messages'][0]['content']}"], CALL))
    gateway = await start(HIDE)
    clients = [CLIENTS["chat"](gateway, stream=False, tools=True) for _ in range(2)]
    for client, name in zip(clients, ("Ann", "Bob"), strict=True):
        client.history.append({"role": "system", "content": name})
        heard = await client.say("My balance?")
    await clients[0].answer(heard, "5")
    assert upstream.requests[-1].body["messages"][2]["reasoning_content"] == "On Ann"


@pytest.mark.parametrize("served", ["chat", "messages"])
async def test_kept_trace_obeys_rules_and_deletion(start, upstream, served):
    speak(upstream, Says([], ["Secret plan."], [("call_a1B2c3D4e5F6g7H8", "find", ["{}"])], True))
    policies = {"hide": HIDE, "default": [], "rules": [{"rules": {"redact": ["Secret"]}}]}
    config = {
        "policies": policies,
        "keys": [{"name": "a", "key": "k", "policy": "hide"}],
        "admin_key": "admin",
    }
    models = {name: {"policy": "rules"} for name in ("m", "other")}
    gateway = await start(models=models, **config, **speaking(upstream, served))
    client = CLIENTS["chat"](gateway, stream=True, key="k", tools=True)
    await client.say("Weather?")
    trimmed = [{"role": "user", "content": "Summary."}, client.history[1]]
    for model in ("m", "other"):
        await gateway.chat(key="k", messages=trimmed, model=model)
    await gateway.send("DELETE", "/cotgate/exchanges?key=a", x_api_key="admin")
    await gateway.chat(key="k", messages=trimmed)
    sent = [(b"plan" in request.raw, b"Secret" in request.raw) for request in upstream.requests[1:]]
    unsigned, signed = [(True, False)] * 2, [(True, True), (False, False)]
    assert sent == [*(unsigned if served == "chat" else signed), (False, False)]


@pytest.mark.parametrize("admin", [None, "root"])
async def test_only_the_admin_key_gets_a_trace_from_a_check_on_demand(start, upstream, admin):
    upstream.answer = lambda body: Script.saying(body, "Answer: 4", reasoning="Secret plan")
    gateway = await start(HIDE, admin_key=admin)
    body = request_in("chat", "What is 2 + 2?")[1] | {"reasoning": "Add. Done.", "answer": "4"}
    headers = {"x_api_key": admin} if admin else {}
    checked = await gateway.send("POST", "/cotgate/hint", body, **headers)
    record = await gateway.record(checked, admin)
    assert checked.json["calls"] > 0
    assert (b"Secret" in checked.raw, "Secret" in str(record)) == (bool(admin), bool(admin))


@pytest.mark.parametrize("admin", [None, "root"])
async def test_only_the_admin_key_reads_a_hidden_trace(start, upstream, admin):
    async def quoting(exchange, _client):
        return Finding(label="fine", detail={"trace": exchange.attempt.reply.first.reasoning})

    upstream.answer = lambda body: Script.saying(body, "Yes", reasoning="Secret plan")
    policy = [*HIDE, {"quoting": {"sample": 1}}]
    gateway = await start(policy, plugins=[check(quoting)], admin_key=admin)
    record = await gateway.record(await gateway.chat(), admin)
    assert record["findings"][0]["label"] == "fine"
    assert json.dumps(record).count("Secret plan") == (2 if admin else 0)
    if not admin:
        page = await gateway.send("GET", f"/console/exchanges/{record['id']}")
        assert (page.status, b"Secret plan" in page.raw) == (200, False)
        found = await gateway.send("GET", "/console/exchanges?text=Secret")
        assert record["id"].encode() not in found.raw
