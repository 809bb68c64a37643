"""The real litellm, against loopback servers that speak Anthropic's and Gemini's formats."""

import asyncio
import json
import subprocess
import sys

import anthropic
import pytest
from google.genai import types as gemini
from pydantic import TypeAdapter

from cotgate.errors import ConfigError
from cotgate.testing import Script
from tests.clients import CLIENTS, every_protocol, latest_record, request_in, streamed_and_plain
from tests.providers import SIGNATURE, Says, speak

pytestmark = pytest.mark.xdist_group("litellm")
every_provider = pytest.mark.parametrize("provider", ["anthropic", "gemini"])
MODELS = {"anthropic": "claude-sonnet-4-5", "gemini": "gemini-2.5-flash"}
TURN = TypeAdapter(anthropic.types.MessageParam)


@pytest.fixture
def through(start, upstream):
    async def start_one(provider, policy=(), **model):
        url = upstream.url.removesuffix("/v1")
        upstreams = {"p": {"litellm": provider, "url": url, "api_key": "provider-key"}}
        models = {"m": {"name": MODELS[provider], **model}}
        return await start(policy, upstreams=upstreams, models=models, record="all")

    return start_one


def tool_loop(body):
    if "sunny" in json.dumps(body):
        return Says(["Fine."])
    return Says(["Looking."], ["One ", "city."], [("call_a", "find", ['{"q": "Oslo"}'])], True)


@every_provider
@every_protocol
@streamed_and_plain
@pytest.mark.parametrize("show", [True, False], ids=["shown", "hidden"])
async def test_tool_loop_keeps_reasoning_signatures_and_usage(
    through, upstream, provider, protocol, stream, show
):
    speak(upstream, tool_loop)
    gateway = await through(provider, [{"reasoning": {"show": show}}])
    client = CLIENTS[protocol](gateway, stream=stream, tools=True)
    first = await client.say("Weather?")
    assert (first.reasoning, first.text, first.usage) == ("One city." * show, "Looking.", (11, 7))
    assert [arguments for _, arguments in first.calls] == [{"q": "Oslo"}]
    (attempt,) = (await latest_record(gateway))["attempts"]
    # Without the admin's key, a record has none of a trace that was hidden.
    assert [choice["summary"] for choice in attempt["reply"]["choices"]] == [True] * show
    assert (await client.answer(first, "sunny")).text == "Fine."
    sent = upstream.requests[-1]
    if provider == "anthropic":
        thought, *_ = list(TURN.validate_python(sent.body["messages"][1])["content"])
        assert thought == {"type": "thinking", "thinking": "One city.", "signature": SIGNATURE}
    else:
        turn = gemini.Content.model_validate_json(json.dumps(sent.body["contents"][1]))
        assert turn.parts[-1].function_call.name == "find"
        assert turn.parts[-1].thought_signature == b"EqQB"
    assert "provider-key" in str(sent.headers) + sent.path


@every_provider
async def test_cut_stream_gets_no_normal_ending(through, upstream, provider):
    speak(upstream, Says(["A", "B", "C", "D"]))
    whole = upstream.answer
    upstream.answer = lambda body: Script(whole(body).pieces[: 5 if provider == "anthropic" else 2])
    answered = await (await through(provider)).chat(stream=True)
    assert answered.joined() == "AB"
    assert answered.chunks[-1]["error"] and b"[DONE]" not in answered.raw


@every_provider
@streamed_and_plain
@pytest.mark.parametrize("status", [400, 429, 529])
async def test_error_keeps_its_status_and_is_retried_only_by_us(
    through, upstream, provider, stream, status
):
    upstream.answer = Script.json({"error": {"message": "Not now."}}, status, retry_after="70")
    answered = await (await through(provider, retries=2)).chat(stream=stream)
    assert (answered.status, answered.headers["retry-after"], len(upstream.requests)) == (
        status,
        "70",
        1,
    )
    assert answered.json["error"]["message"] == "Not now."


@every_provider
async def test_settings_become_the_providers_own_or_are_dropped(through, upstream, provider):
    speak(upstream, Says())
    gateway, thinking = await through(provider), {"type": "enabled", "budget_tokens": 2000}
    assert (await gateway.chat(prompt_cache_key="k", frequency_penalty=0)).status == 200
    assert (await gateway.chat(messages="Hi")).status == 400
    await gateway.send("POST", *request_in("messages", thinking=thinking, max_tokens=4000))
    sent = upstream.requests[-1].body
    assert (
        sent.get("thinking") == thinking
        or sent["generationConfig"]["thinkingConfig"]["includeThoughts"]
    )


@every_provider
async def test_leaving_client_ends_the_providers_stream(through, upstream, provider):
    speak(upstream, Says(["A", "B", "C", "D", "E"]))
    whole = upstream.answer
    upstream.answer = lambda body: Script([*whole(body).pieces[:4], asyncio.Event()])
    gateway = await through(provider)
    body = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "stream": True}
    async with gateway.session.post(f"{gateway.url}/v1/chat/completions", json=body) as response:
        await response.content.readany()
    await asyncio.wait_for(upstream.requests[0].left.wait(), 30)


async def test_request_fields_cannot_steer_litellm(through, upstream):
    speak(upstream, Says(["Real."]))
    gateway = await through("anthropic")
    steering = {"mock_response": "Made up.", "api_key": "theirs", "api_base": f"{upstream.url}/x"}
    assert (await gateway.chat(**steering)).joined() == "Real."
    assert upstream.requests[0].headers["x-api-key"] == "provider-key"
    assert [model["id"] for model in (await gateway.send("GET", "/v1/models")).json["data"]] == [
        "m"
    ]


async def test_unknown_provider_is_named_at_start(start):
    with pytest.raises(ConfigError, match='Did you mean "anthropic"'):
        await start(upstreams={"p": {"litellm": "antropic"}})


@pytest.mark.outside
def test_it_is_imported_only_on_demand_and_then_offline():
    program = """
import sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        print(event)
        raise OSError
sys.addaudithook(refuse)
import cotgate.cli
from cotgate.core.token_count import count_tokens
from cotgate.upstreams.litellm import load_litellm
cotgate.cli.Registry()
print(count_tokens("Two words"), "litellm" in sys.modules)
load_litellm()
"""
    ran = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert ran.stdout == "2 False\n"
