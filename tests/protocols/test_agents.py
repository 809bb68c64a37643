"""The recorded requests of Codex CLI and Claude Code, replayed to strict servers."""

import json

import pytest

from benchmarks.agents import fixtures
from benchmarks.agents.loops import LOOPS, POLICY, WRITTEN_SECRET
from benchmarks.agents.model import TRACE, ScriptedModel, call_id
from tests.clients import CLIENTS, speaking
from tests.providers import MESSAGES_FRAME, RESPONSES_FRAME, SIGNATURE, speak

CHECKED_TOOLS = ["echo", "apply_patch", "exec"]
CALL_FIELDS = ("type", "name", "namespace", "execution", "arguments", "input")


def call_in(items, number):
    """What a client acts on, in a call of either protocol."""
    found = (item for item in items if call_id(number) in (item.get("call_id"), item.get("id")))
    call = {name: value for name, value in next(found).items() if name in CALL_FIELDS}
    if isinstance(call.get("arguments"), str):
        call["arguments"] = json.loads(call["arguments"])
    return call


def sent_items(body):
    if "input" in body:
        return body["input"]
    return [block for m in body["messages"] if m["role"] == "assistant" for block in m["content"]]


def received_items(frames):
    if frames[0]["type"] == "response.created":
        for frame in frames:
            RESPONSES_FRAME.validate_python(frame)
        return [frame["item"] for frame in frames if frame["type"] == "response.output_item.done"]
    for frame in frames:
        MESSAGES_FRAME.validate_python(frame)
    given = "".join(frame.get("delta", {}).get("partial_json", "") for frame in frames)
    blocks = [frame["content_block"] for frame in frames if "content_block" in frame]
    return [block | {"input": json.loads(given or "{}")} for block in blocks]


@pytest.mark.parametrize("served", CLIENTS)
async def test_each_loop_is_screened_and_checked(start, upstream, served):
    check = {"faithfulness": {"sample": 0, "targets": [{"tool": CHECKED_TOOLS}]}}
    gateway = await start([*POLICY[:2], check], **speaking(upstream, served))
    for name, loop in LOOPS.items():
        speak(upstream, model := ScriptedModel(loop, served))
        requests = fixtures.load(name)
        history = json.dumps(sent_items(requests[-1]["body"])).replace(WRITTEN_SECRET, "[REDACTED]")
        for number, request in enumerate(requests):
            answered = await gateway.send(
                "POST", request["path"], request["body"], **request["headers"]
            )
            findings = (await gateway.record(answered))["findings"]
            assert (answered.status, model.faults) == (200, []), (name, number)
            assert not any(t.encode() in answered.raw for t in (TRACE, SIGNATURE, WRITTEN_SECRET))
            items = received_items(answered.chunks)
            if number < len(loop.steps):
                assert call_in(items, number) == call_in(json.loads(history), number)
                is_checked = loop.steps[number].tool.endswith(tuple(CHECKED_TOOLS))
                verdicts = [(finding["label"], finding["calls"] > 0) for finding in findings]
                assert verdicts == [("decorative", True)] * is_checked, (name, number)


@pytest.mark.parametrize("name", LOOPS)
async def test_own_protocol_keeps_all_but_the_turns_whose_trace_comes_back(start, upstream, name):
    loop, requests = LOOPS[name], fixtures.load(name)
    speak(upstream, ScriptedModel(loop, loop.protocol))
    gateway = await start(POLICY[:2], **speaking(upstream, loop.protocol))
    for request in requests:
        await gateway.send("POST", request["path"], request["body"])

    def others(body):
        field = "input" if "input" in body else "messages"
        kept = [
            item
            for item in body[field]
            if item.get("role") != "assistant"
            and not item.get("type", "").endswith(("_call", "reasoning"))
            and "Echo: " not in json.dumps(item)
        ]
        return body | {field: kept}

    assert others(upstream.requests[-1].body) == others(requests[-1]["body"])


def test_claude_codes_fixture_has_what_other_servers_refuse():
    body = fixtures.load("claude-code")[-1]["body"]
    assert (len(body["metadata"]["user_id"]), body["messages"][1]["role"]) == (176, "system")
    assert body["messages"][3]["content"][0]["content"][0]["type"] == "tool_reference"
