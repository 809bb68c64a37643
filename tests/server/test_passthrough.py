"""What no stage changes arrives as it was sent, in both directions."""

import json
from pathlib import Path

import pytest

from cotgate.testing import DONE, Script, chunk, completion, random_split
from tests.sample_plugins import COMMON

CAPTURES = sorted((Path(__file__).parent.parent / "fixtures" / "captures").iterdir())
CHAT = "/v1/chat/completions"
ASKS_USAGE = {"stream": True, "stream_options": {"include_usage": True}}
USAGE = {"prompt_tokens": 7, "completion_tokens": 3}


def call(index, **fields):
    return {"tool_calls": [{"index": index, **fields}]}


RICH_STREAM = [
    b": keep-alive\n\n",
    chunk({"role": "assistant", "content": "<th"}, x_new={"a": [1]}),
    chunk({"role": "assistant", "content": "Hi \ud83d"}, index=1),
    chunk({"content": "ink>hm</think>Yes"}),
    chunk(call(0, id="a", function={"name": "f", "arguments": '{"x"'}, extra_content={"s": "1"})),
    chunk(call(1, id="b", function={"name": "g", "arguments": "{}"})),
    chunk(call(0, function={"arguments": ":1}"})),
    chunk({}, "tool_calls"),
    chunk({"refusal": "no"}, "stop", index=1),
    chunk(None, usage=USAGE | {"cost": 0.1}),
    DONE,
]


@pytest.mark.parametrize("capture", CAPTURES, ids=lambda path: path.stem)
@pytest.mark.parametrize("policy", [[], ["watch", "hold"]], ids=["relay", "stages"])
async def test_real_servers_replies_arrive_byte_for_byte(start, upstream, capture, policy):
    head, _, body = capture.read_bytes().replace(b"\r\n", b"\n").partition(b"\n\n")
    status, streamed = int(head.split()[1]), b"event-stream" in head
    kind = "text/event-stream" if streamed else "application/json"
    upstream.answer = Script(random_split(body, 1, longest=300), status, kind)
    gateway = await start(policy, plugins=COMMON)
    answered = await gateway.chat(**(ASKS_USAGE if streamed else {}))
    assert (answered.status, answered.raw) == (status, body)


@pytest.mark.parametrize("policy", [[], ["watch"], ["hold"]])
async def test_tools_choices_and_unknown_fields_stream_unchanged(start, upstream, policy):
    upstream.answer = Script(RICH_STREAM)
    gateway = await start(policy, plugins=COMMON, record="all")
    answered = await gateway.chat(**ASKS_USAGE)
    assert answered.raw == b"".join(RICH_STREAM)
    first, second = (await gateway.record(answered))["reply"]["choices"]
    assert (first["reasoning"], first["text"], second["text"]) == ("hm", "Yes", "Hi \ud83d")
    calls = [(c["id"], c["name"], c["arguments"]) for c in first["tool_calls"]]
    assert calls == [("a", "f", '{"x":1}'), ("b", "g", "{}")]


async def test_rebuilt_frames_keep_every_field(start, upstream):
    upstream.answer = Script(RICH_STREAM)
    direct = await (await start()).chat(**ASKS_USAGE)
    rebuilt = await (await start(["copy"], plugins=COMMON)).chat(**ASKS_USAGE)
    assert rebuilt.raw != direct.raw
    assert rebuilt.chunks == direct.chunks


async def test_rebuilt_plain_reply_keeps_every_field(start, upstream):
    calls = [
        {"id": i, "type": "function", "function": {"name": i, "arguments": "{}"}} for i in "ab"
    ]
    message = {"content": "Hi", "reasoning": "hm", "tool_calls": calls, "function_call": None}
    upstream.answer = Script.json(completion(message, usage=USAGE, timings={"n": 1}))
    rebuilt = await (await start(["copy"], plugins=COMMON)).chat()
    assert rebuilt.json == json.loads(upstream.answer.pieces[0])


async def test_parallel_calls_that_share_an_index_are_not_merged(gateway, upstream):
    pieces = [chunk(call(0, id=name, function={"name": name, "arguments": "{}"})) for name in "ab"]
    upstream.answer = Script([*pieces, chunk({}, "tool_calls"), DONE])
    record = await gateway.record(await gateway.chat(stream=True))
    assert [c["name"] for c in record["reply"]["choices"][0]["tool_calls"]] == ["a", "b"]


@pytest.mark.parametrize(
    "raw",
    [
        b'{ "model":"m", "messages":[{"role":"user","content":[{"type":"image_url","image_url":'
        b'{"url":"data:image/png;base64,AAAA"}}]}], "n":2, "top_k":1.50, "tools":[{"x":1}] }',
        b'{"model":"m\\ud83d\\u0000","messages":[{"role":"user","content":"half \\ud83d"}]}',
        b'\xef\xbb\xbf{"messages":"odd", "seed":123456789012345678901234567890, "x":NaN}',
    ],
    ids=["image and unknown fields", "half an emoji", "no model, odd values"],
)
async def test_request_reaches_the_upstream_as_sent(gateway, upstream, raw):
    answered = await gateway.send("POST", f"{CHAT}?api-version=1%262", raw, x_team="a")
    (received,) = upstream.requests
    assert (received.raw, received.path) == (raw, f"{CHAT}?api-version=1%262")
    assert received.headers["x-team"] == "a"
    assert (await gateway.record(answered))["reply"]["choices"][0]["text"] == "Hello."


async def test_re_encoded_request_keeps_odd_values(gateway, upstream):
    await gateway.send("POST", CHAT, b'{"a":"\\ud83d","b":-Infinity,"cotgate":{}}')
    assert upstream.requests[0].raw == b'{"a":"\\ud83d","b":-Infinity}'


async def test_upstream_headers_come_back_with_the_exchange_id(gateway, upstream):
    upstream.answer = Script.json(completion({"content": "x"}), x_request_id="r1")
    answered = await gateway.chat()
    assert answered.headers["x-request-id"] == "r1"
    assert answered.headers["x-cotgate-exchange-id"] == (await gateway.record(answered))["id"]


async def test_alias_is_routed_under_its_upstream_name(start, upstream):
    gateway = await start(models={"tutor": {"name": "Qwen"}})
    record = await gateway.record(await gateway.chat(model="tutor"))
    assert (upstream.requests[0].body["model"], record["model"]) == ("Qwen", "tutor")


async def test_usage_is_asked_for_recorded_and_removed_again(gateway, upstream):
    reply = [chunk({"content": "x"}), chunk({}, "stop")]
    upstream.answer = Script([*reply, chunk(None, usage=USAGE), DONE])
    answered = await gateway.chat(stream=True)
    assert upstream.requests[0].body["stream_options"] == {"include_usage": True}
    assert answered.raw == b"".join([*reply, DONE])
    usage = (await gateway.record(answered))["usage"]
    assert (usage["input_tokens"], usage["output_tokens"], usage["estimated"]) == (7, 3, False)


async def test_server_that_refuses_stream_options_is_asked_without(gateway, upstream):
    refusal = Script.json({"detail": "extra field"}, 422)
    upstream.answer = lambda body: refusal if "stream_options" in body else "Fine, thanks."
    replies = [await gateway.chat(stream=True) for _ in range(2)]
    assert [reply.joined() for reply in replies] == ["Fine, thanks."] * 2
    # The others are a greeting without the field and one with it, twice.
    assert (sum(b'"Hi"' in r.raw for r in upstream.requests), len(upstream.requests)) == (3, 7)
    usage = (await gateway.record(replies[1]))["usage"]
    assert (usage["output_tokens"], usage["estimated"]) == (4, True)


@pytest.mark.parametrize("wrap", [lambda u: {"usage": u}, lambda u: {"x_groq": {"usage": u}}])
async def test_later_usage_replaces_earlier(gateway, upstream, wrap):
    running = [wrap({"prompt_tokens": 5, "completion_tokens": n}) for n in (1, 2)]
    upstream.answer = Script(
        [chunk({"content": "a"}, **running[0]), chunk({}, "stop", **running[1])]
    )
    usage = (await gateway.record(await gateway.chat(stream=True)))["usage"]
    assert (usage["input_tokens"], usage["output_tokens"]) == (5, 2)


async def test_server_that_ignores_stream_is_relayed_as_it_answered(gateway, upstream):
    body = b"\n\n" + completion({"content": "x"})
    upstream.answer = Script.json(body)
    answered = await gateway.chat(stream=True)
    assert (answered.raw, answered.headers["content-type"]) == (body, "application/json")


async def test_unasked_usage_goes_but_unknown_fields_beside_it_stay(gateway, upstream):
    reply = chunk({"content": "x"}, "stop")
    upstream.answer = Script([reply, chunk({}, usage=USAGE), chunk(None, usage=USAGE, cited=[1])])
    _, last = (await gateway.chat(stream=True)).chunks
    assert (last["cited"], last["choices"][0]["delta"], "usage" in last) == ([1], {}, False)


@pytest.mark.parametrize("path", [f"{CHAT}/", "/v1//chat/completions"])
async def test_stray_slash_in_a_base_url_still_goes_through_the_policy(gateway, path):
    assert (await gateway.record(await gateway.send("POST", path, {})))["status"] == 200
