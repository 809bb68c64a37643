"""Bad input and failing upstreams: one clear error, and never a normal ending."""

import asyncio
import socket

import pytest

from cotgate.testing import DONE, Script, chunk, completion, running_gateway

CHAT = "/v1/chat/completions"
HELLO = chunk({"role": "assistant", "content": "Hel"})


def error_of(answered):
    return answered.status, answered.json["error"]["code"]


@pytest.mark.parametrize(
    ("raw", "status", "code", "cause"),
    [
        (b'{"model": ', 400, "invalid_json", "column 11"),
        (b"", 400, "invalid_json", "not valid JSON"),
        (b"[1]", 400, "invalid_json", "object"),
        (b'{"a": "\xff"}', 400, "invalid_json", "utf-8"),
        (b'{"a":' + b"[" * 128 + b"]" * 128 + b"}", 400, "json_too_deep", "128"),
        (b'{"a":' + b"[" * 90_000, 400, "json_too_deep", "128"),
        (b'{"a":"' + b"x" * 100_000 + b'"}', 413, "request_too_large", "request_body"),
        (b'{"cotgate": 3}', 400, "invalid_request", "cotgate"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_bad_request_names_its_cause(start, upstream, raw, status, code, cause):
    answered = await (await start(limits={"request_body": 100_000})).send("POST", CHAT, raw)
    assert error_of(answered) == (status, code)
    assert cause in answered.json["error"]["message"]
    assert not upstream.requests


async def test_nesting_at_the_limit_and_brackets_in_text_are_accepted(gateway):
    raw = b'{"b":"' + b"[" * 500 + b'","a":' + b"[" * 127 + b"]" * 127 + b"}"
    assert (await gateway.send("POST", CHAT, raw)).status == 200


async def test_chunked_body_is_limited_too(start):
    async def endless():
        for _ in range(50):
            yield b" " * 100

    gateway = await start(limits={"request_body": 1000})
    async with gateway.session.post(gateway.url + CHAT, data=endless()) as response:
        assert response.status == 413


@pytest.mark.parametrize("stream", [False, True])
async def test_dead_upstream_is_a_502_that_names_it(stream):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        async with running_gateway(f"http://{address}/v1") as gateway:
            answered = await gateway.chat(stream=stream)
            assert error_of(answered) == (502, "upstream_unreachable")
            assert f"{address} can't be reached: connection refused" in answered.raw.decode()
            assert (await gateway.record(answered))["error"] == "upstream_unreachable"


async def test_silent_upstream_times_out(start, upstream):
    gateway = await start(upstreams={"u": {"url": upstream.url, "read_timeout": 0.5}})
    upstream.answer = Script([asyncio.Event()])
    assert error_of(await gateway.chat()) == (504, "upstream_timeout")
    upstream.answer = Script([*[HELLO, 0.05] * 15, asyncio.Event()])
    answered = await gateway.chat(stream=True)
    assert answered.joined() == "Hel" * 15
    assert answered.chunks[-1]["error"]["code"] == "upstream_timeout"


@pytest.mark.parametrize("stream", [False, True])
async def test_upstream_error_keeps_status_body_and_retry_after(gateway, upstream, stream):
    upstream.answer = Script.json(b'{"error": {"message": "slow down"}}', 429, retry_after="7")
    answered = await gateway.chat(stream=stream)
    assert (answered.status, answered.raw) == (429, upstream.answer.pieces[0])
    assert answered.headers["retry-after"] == "7"


@pytest.mark.parametrize(
    ("script", "code"),
    [
        (Script([HELLO]), "upstream_cut"),
        (Script([HELLO, DONE]), "upstream_cut"),
        (Script([HELLO, 0.05], cut=True), "upstream_cut"),
        (Script([HELLO, b'data: {"choices": [{"fin']), "upstream_cut"),
        (Script([HELLO, chunk({}, "stop", index=1), DONE]), "upstream_cut"),
        (Script([HELLO, chunk({}, "insufficient_system_resource"), DONE]), "upstream_error"),
        (Script([HELLO, chunk(None, x_groq={"error": "over capacity"}), DONE]), "upstream_error"),
        (Script([HELLO, b'data: {"error": {"code": "own"}}\n\n', DONE]), "own"),
        (Script([HELLO, 0.05, b"data: " + b"x" * 2000]), "upstream_event_too_large"),
    ],
)
async def test_broken_stream_ends_in_an_error_frame(start, upstream, script, code):
    upstream.answer = script
    gateway = await start(limits={"sse_event": 1000})
    answered = await gateway.chat(stream=True)
    assert answered.raw.startswith(HELLO)
    assert answered.chunks[-1]["error"]["code"] == code
    assert b"[DONE]" not in answered.raw
    assert (await gateway.record(answered))["error"]


async def test_fragment_held_as_a_possible_tag_precedes_the_error(gateway, upstream):
    upstream.answer = Script([chunk({"content": "<thi"})])
    answered = await gateway.chat(stream=True)
    assert (answered.joined(), answered.chunks[-1]["error"]["code"]) == ("<thi", "upstream_cut")


async def test_stream_without_its_last_blank_line_is_whole(gateway, upstream):
    upstream.answer = Script([HELLO, chunk({}, "stop").rstrip()])
    assert (await gateway.chat(stream=True)).raw == HELLO + chunk({}, "stop")


@pytest.mark.parametrize(
    ("script", "stream", "code"),
    [
        (Script([b""]), True, "upstream_cut"),
        (Script([b"<html>"], content_type="text/html"), True, "upstream_invalid_reply"),
        (Script([b'{"choi', 0.05], 200, "application/json", cut=True), False, "upstream_cut"),
        (Script.json(completion({"content": "x" * 2000})), False, "upstream_reply_too_large"),
    ],
)
async def test_failure_before_any_event_gets_a_real_status(start, upstream, script, stream, code):
    upstream.answer = script
    gateway = await start(limits={"reply_body": 1000})
    assert error_of(await gateway.chat(stream=stream)) == (502, code)


async def test_error_under_200_is_relayed_and_recorded_as_one(gateway, upstream):
    upstream.answer = Script.json({"error": {"message": "no credit"}})
    answered = await gateway.chat()
    assert (answered.status, answered.raw) == (200, upstream.answer.pieces[0])
    assert (await gateway.record(answered))["error"] == "upstream_error"


@pytest.mark.parametrize(
    "odd", [{"choices": 3}, {"choices": [None, {"index": [], "delta": 1}]}, {"usage": {"a": 1}}]
)
async def test_frame_of_an_unknown_shape_is_relayed(gateway, upstream, odd):
    pieces = [HELLO, chunk({}, **odd), b"data: not json\n\n", chunk({}, "stop"), DONE]
    upstream.answer = Script(pieces)
    # Unless the client asks for usage, a chunk with nothing else in it is ours, and is removed.
    answered = await gateway.chat(stream=True, stream_options={"include_usage": True})
    assert answered.raw == b"".join(pieces)


async def test_wrong_path_and_method_have_the_error_shape(gateway):
    missing = await gateway.send("POST", "/chat/completions", {})
    assert error_of(missing) == (404, "not_found")
    assert "/v1" in missing.json["error"]["message"]
    assert error_of(await gateway.send("GET", "/cotgate/faithfulness")) == (
        405,
        "method_not_allowed",
    )
