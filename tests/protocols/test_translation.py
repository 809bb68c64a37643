"""Each client protocol in front of each upstream protocol."""

import json

import anthropic
import pytest
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI

from cotgate import Reasoning
from cotgate.testing import DONE, Script, chunk
from tests.clients import (
    CLIENTS,
    REFUSALS,
    every_protocol,
    latest_record,
    request_in,
    speaking,
    streamed_and_plain,
)
from tests.providers import SIGNATURE, Says, in_messages, in_responses, named, speak
from tests.sample_plugins import COMMON, stage

every_upstream = pytest.mark.parametrize("served", CLIENTS)
other_protocols = pytest.mark.parametrize("protocol", ["responses", "messages"])
CALLS = (("call_a", "find", ['{"q":', ' "Oslo"}']), ("call_b", "find", ['{"q": "Rome"}']))
PIXEL = "iVBORw0KGgo="


def tool_loop(body):
    if "sunny" in json.dumps(body):
        return Says(["Both ", "fine."], ["Done."], signed=True)
    return Says(["Looking."], ["Two ", "cities."], CALLS, signed=True)


@every_upstream
@every_protocol
@streamed_and_plain
async def test_sdk_completes_a_tool_loop(start, upstream, served, protocol, stream):
    speak(upstream, tool_loop)
    gateway = await start(**speaking(upstream, served))
    client = CLIENTS[protocol](gateway, stream=stream, tools=True)
    first = await client.say("Weather?")
    assert (first.reasoning, first.text, first.usage) == ("Two cities.", "Looking.", (11, 7))
    assert first.calls == [("call_a", {"q": "Oslo"}), ("call_b", {"q": "Rome"})]
    assert (await client.answer(first, "sunny")).text == "Both fine."
    sent = upstream.requests[-1].raw.decode()
    assert (sent.count("call_a"), sent.count("sunny")) in [(2, 2), (3, 2)]
    assert sent.count(SIGNATURE) == (served != "chat")
    assert sent.count("Two cities.") == 1 or served == "responses"
    record = await latest_record(gateway)
    assert (record["protocol"], record["usage"]["output_tokens"]) == (protocol, 7)


@pytest.mark.parametrize("use_responses_api", [False, True])
async def test_langchain_runs_unchanged(start, upstream, use_responses_api):
    @tool
    def find(q: str) -> str:
        """The weather."""
        return "sunny"

    speak(upstream, tool_loop)
    gateway = await start([{"rules": {"redact": ["Rome"]}}, {"reasoning": {"show": False}}])
    options = {"base_url": f"{gateway.url}/v1", "use_responses_api": use_responses_api}
    model = ChatOpenAI(model="m", api_key="k", streaming=True, **options).bind_tools([find])
    history = [HumanMessage("Weather?")]
    history.append(await model.ainvoke(history))
    assert [call["args"] for call in history[-1].tool_calls] == [{"q": "Oslo"}, {"q": "[REDACTED]"}]
    history += [find.invoke(call) for call in history[-1].tool_calls]
    assert (await model.ainvoke(history)).text == "Both fine."
    assert upstream.requests[-1].body["messages"][1]["reasoning_content"] == "Two cities."


@other_protocols
@streamed_and_plain
@pytest.mark.parametrize("policy", [[], ["hold"], [{"edit": {}}]], ids=["none", "hold", "edit"])
async def test_own_protocol_passes_as_bytes(start, upstream, protocol, stream, policy):
    path, body = request_in(protocol, stream=stream, unknown={"a": 1})
    script = {"messages": in_messages, "responses": in_responses}[protocol](body, tool_loop({}))
    upstream.answer, raw = script, json.dumps(body, indent=3).encode()
    gateway = await start(policy, plugins=COMMON, **speaking(upstream, "chat", protocol))
    answered = await gateway.send("POST", f"{path}?beta=true", raw, anthropic_beta="x")
    (received,) = upstream.requests
    assert (received.path, received.raw) == (f"{path}?beta=true", raw)
    assert received.headers["anthropic-beta"] == "x"
    assert answered.raw == b"".join(script.pieces)


async def test_changed_request_keeps_all_that_the_stage_left(start, upstream):
    async def instruct(flow, request, call_next):
        system, *rest = request.body["messages"]
        changed = [system | {"content": "Be brief."}, *rest]
        async for event in call_next(request.replace(messages=changed, temperature=0)):
            yield event

    speak(upstream, Says())
    gateway = await start(["instruct"], plugins=[stage(instruct)], **speaking(upstream, "messages"))
    path, body = request_in("messages", system="Old.", top_k=3, thinking={"type": "adaptive"})
    body["messages"][0]["content"] = [{"type": "search_result", "cache_control": {}}]
    body["tools"] = [{"type": "web_search_20250305", "name": "web_search"}]
    await gateway.send("POST", path, body)
    assert upstream.requests[0].body == body | {"system": "Be brief.", "temperature": 0}


@every_upstream
@other_protocols
async def test_images_and_settings_are_translated(start, upstream, protocol, served):
    url, schema = f"data:image/png;base64,{PIXEL}", {"type": "object", "title": "Mine"}
    source = {"type": "base64", "media_type": "image/png", "data": PIXEL}
    form = {"format": {"type": "json_schema", "name": "n", "schema": schema}}
    part, fields = {
        "messages": ({"type": "image", "source": source}, {"system": "Hi.", "output_config": form}),
        "responses": (
            {"type": "input_image", "image_url": url},
            {"instructions": "Hi.", "text": form, "max_output_tokens": 50},
        ),
    }[protocol]
    speak(upstream, Says())
    gateway = await start(**speaking(upstream, served))
    await gateway.send("POST", *request_in(protocol, [part], **fields), x_api_key="theirs")
    (sent,) = upstream.requests
    body = sent.body
    assert body.get("max_tokens", body.get("max_output_tokens")) == 50
    if served == "chat":
        assert body["messages"] == [
            {"role": "system", "content": "Hi."},
            {"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]},
        ]
        assert body["response_format"]["json_schema"]["schema"] == schema
        assert sent.headers["authorization"] == "Bearer theirs"
    elif served == "messages":
        assert (body["system"], body["messages"][0]["content"][0]["source"]) == ("Hi.", source)
        assert (body["output_config"]["format"]["schema"], sent.headers["x-api-key"]) == (
            schema,
            "theirs",
        )
    else:
        assert (body["instructions"], body["input"][0]["content"][0]["image_url"]) == ("Hi.", url)
        assert body["text"]["format"]["schema"] == schema


@other_protocols
async def test_alternating_parallel_calls_stay_apart(gateway, upstream, protocol):
    def piece(index, arguments, **start):
        function = {"arguments": arguments} | ({"name": "find"} if start else {})
        return chunk({"tool_calls": [{"index": index, "function": function, **start}]})

    pieces = [piece(0, '{"q"', id="a"), piece(1, '{"q"', id="b"), piece(0, ":1}"), piece(1, ":2}")]
    upstream.answer = Script([*pieces, chunk({}, "tool_calls"), DONE])
    heard = await CLIENTS[protocol](gateway, stream=True, tools=True).say("Go")
    assert heard.calls == [("a", {"q": 1}), ("b", {"q": 2})]


@other_protocols
async def test_servers_own_reasoning_fields_come_back(gateway, upstream, protocol):
    details = [{"type": "reasoning.text", "text": text, "index": 0} for text in ("A", "B")]
    frames = [chunk({"reasoning": d["text"], "reasoning_details": [d]}) for d in details]
    upstream.answer = Script([*frames, chunk({"content": "C"}, "stop"), DONE])
    client = CLIENTS[protocol](gateway, stream=True)
    await client.say("One")
    await client.say("Two")
    merged = [details[0] | {"text": "AB"}]
    expected = {"role": "assistant", "content": "C", "reasoning": "AB", "reasoning_details": merged}
    assert upstream.requests[-1].body["messages"][1] == expected


@every_upstream
@every_protocol
async def test_errors_have_the_clients_shape(start, upstream, protocol, served):
    shape = {"type": "error"} if served == "messages" else {}
    upstream.answer = Script.json(
        shape | {"error": {"message": "Slow down."}}, 429, retry_after="7"
    )
    gateway = await start(**speaking(upstream, served))
    theirs = await gateway.send("POST", *request_in(protocol))
    ours = await gateway.send("POST", request_in(protocol)[0], b"{")
    assert (theirs.status, theirs.headers["retry-after"]) == (429, "7")
    assert (theirs.json["error"]["message"], ours.json["error"]["code"]) == (
        "Slow down.",
        "invalid_json",
    )
    assert ("type" in theirs.json) == ("type" in ours.json) == (protocol == "messages")


@every_upstream
@every_protocol
async def test_cut_stream_is_an_error_in_the_sdk(start, upstream, protocol, served):
    speak(upstream, Says(["A", "B"]))
    whole = upstream.answer
    upstream.answer = lambda body: Script(whole(body).pieces[: 3 if served == "chat" else 5])
    gateway = await start(**speaking(upstream, served))
    with pytest.raises(REFUSALS, match="without a finish reason"):
        await CLIENTS[protocol](gateway, stream=True).say("Hi")
    assert (await latest_record(gateway))["usage"]["output_tokens"] > 0


@pytest.mark.parametrize(
    ("protocol", "fields", "cause"),
    [
        ("responses", {"previous_response_id": "resp_1"}, "previous_response_id"),
        ("responses", {"tools": [{"type": "web_search"}]}, "provider's own"),
        ("responses", {"input": [{"type": "function_call"}]}, "'call_id' is missing"),
        ("responses", {"input": 3}, "wrong type"),
        ("messages", {"tools": [{"type": "bash_20250124", "name": "bash"}]}, "provider's own"),
        ("messages", {"messages": "Hi"}, "must be a list"),
        ("messages", {"system": [{"type": "text", "text": 1}]}, "wrong type"),
    ],
)
async def test_what_cannot_be_translated_is_refused(gateway, upstream, protocol, fields, cause):
    answered = await gateway.send("POST", *request_in(protocol, **fields))
    assert answered.status == 400 and cause in answered.json["error"]["message"]
    assert not upstream.requests


@pytest.mark.parametrize(
    ("entry", "status"),
    [
        ({"faithfulness": {"sample": 1}}, 200),
        ({"faithfulness": {"mode": "gate"}}, 400),
        ("hide", 400),
    ],
)
async def test_previous_response_id_works_where_no_stage_needs_the_past(
    start, upstream, entry, status
):
    speak(upstream, Says())
    gateway = await start([entry], plugins=COMMON, **speaking(upstream, "responses"))
    answered = await gateway.send("POST", *request_in("responses", previous_response_id="resp_0"))
    reasons = [finding["reason"] for finding in (await gateway.record(answered))["findings"]]
    assert (answered.status, reasons) == (status, ["request_not_repeatable"] * (status == 200))


@pytest.mark.parametrize("served", ["chat", "messages"])
async def test_count_tokens(start, upstream, served):
    upstream.answer = Script.json({"input_tokens": 99})
    gateway = await start([{"rules": {"redact": ["two"]}}], **speaking(upstream, served))
    async with anthropic.AsyncAnthropic(base_url=gateway.url, api_key="k") as sdk:
        messages = [{"role": "user", "content": "one two three"}]
        count = await sdk.messages.count_tokens(model="m", messages=messages)
    expected = {"input_tokens": 16, "estimated": True} if served == "chat" else {"input_tokens": 99}
    assert count.to_dict() == expected
    assert [b"two" in request.raw for request in upstream.requests] == [False] * (served != "chat")


@streamed_and_plain
async def test_providers_own_blocks_survive_a_changed_reply(start, upstream, stream):
    search = {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}
    script = in_messages({"stream": stream}, Says(["Found."], ["Secret."], signed=True))
    if stream:
        frames = [{"type": "content_block_start", "index": 2, "content_block": search}]
        script.pieces[-2:-2] = named([*frames, {"type": "content_block_stop", "index": 2}])
    else:
        body = json.loads(script.pieces[0])
        script = Script.json(body | {"content": [*body["content"], search]})
    upstream.answer = script
    gateway = await start(["hide"], plugins=COMMON, **speaking(upstream, "messages"))
    client = CLIENTS["messages"](gateway, stream=stream)
    await client.say("Hi")
    assert [block.type for block in client.history[-1]["content"]] == ["text", search["type"]]


@other_protocols
async def test_signed_block_cannot_be_altered(start, upstream, protocol):
    async def tamper(flow, request, call_next):
        async for event in call_next(request):
            yield event.replace(text="Three.") if isinstance(event, Reasoning) else event

    speak(upstream, Says(reasoning=["Two."], signed=True))
    gateway = await start(["tamper"], plugins=[stage(tamper)], **speaking(upstream, protocol))
    assert "signed" in (await gateway.send("POST", *request_in(protocol))).json["error"]["message"]


@other_protocols
async def test_provider_is_not_sent_another_models_reasoning(start, upstream, protocol):
    speak(upstream, Says(reasoning=["Mine."]))
    hosted = {"url": upstream.url, "protocols": [protocol], "profile": "anthropic"}
    upstreams = {"open": {"url": upstream.url}, "hosted": hosted}
    gateway = await start(upstreams=upstreams, models={"big": {"upstream": "hosted"}})
    client = CLIENTS[protocol](gateway, stream=False)
    await client.say("One")
    await client.say("Two", model="big")
    assert (b"Mine" in upstream.requests[1].raw, b"Hello" in upstream.requests[1].raw) == (
        False,
        True,
    )


async def test_chat_request_is_made_valid_for_messages(start, upstream):
    speak(upstream, Says())
    gateway = await start(**speaking(upstream, "messages"))
    call = {"id": "functions.f:0", "function": {"name": "f", "arguments": ""}}
    messages = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": " "},
        {"role": "user", "content": "Well?"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": "1"},
    ]
    await gateway.chat(messages=messages, reasoning_effort="xhigh", max_tokens=4000, temperature=0)
    sent = upstream.requests[0].body
    _, (use,), (result,) = (turn["content"] for turn in sent["messages"])
    assert use["id"] == result["tool_use_id"] and use["id"].isalnum()
    assert (sent["thinking"]["budget_tokens"], "temperature" in sent) == (2000, False)
    assert (await gateway.chat(response_format={"type": "json_object"})).status == 400


async def test_raw_trace_goes_back_to_a_responses_server(start, upstream):
    speak(upstream, Says([], ["One ", "city."], CALLS))
    client = CLIENTS["chat"](
        await start(**speaking(upstream, "responses")), stream=True, tools=True
    )
    await client.answer(await client.say("Weather?"), "sunny")
    assert upstream.requests[1].body["input"][1]["content"] == [
        {"type": "reasoning_text", "text": "One city."}
    ]


@other_protocols
async def test_refusal_and_odd_arguments_arrive(gateway, upstream, protocol):
    calls = [
        {"index": n, "id": f"c{n}", "function": {"name": "find", "arguments": arguments}}
        for n, arguments in enumerate(["", {"q": "a"}])
    ]
    deltas = [chunk({"refusal": "No."}), chunk({"tool_calls": calls}, "tool_calls")]
    upstream.answer = Script([*deltas, DONE])
    heard = await CLIENTS[protocol](gateway, stream=True, tools=True).say("Go")
    assert (heard.text, heard.calls) == ("No.", [("c0", {}), ("c1", {"q": "a"})])
