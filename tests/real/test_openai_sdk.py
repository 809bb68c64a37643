"""The official SDK, through the gateway, against a real server: it sees what it would directly."""

import json
import time
import urllib.request

import openai
import pytest

from tests.processes import serving

pytestmark = [pytest.mark.real_model, pytest.mark.timeout(900), pytest.mark.xdist_group("torch")]
CAPITAL = [{"role": "user", "content": "What is the capital of France?"}]
WEATHER = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
    },
}


@pytest.fixture(scope="module")
def gateway_url(server_url, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gateway")
    config = {"version": 1, "record": "all", "upstreams": {"real": {"url": server_url}}}
    (folder / "c.yaml").write_text(json.dumps(config))
    with serving("--config=c.yaml", cwd=folder) as process:
        yield process.url


@pytest.fixture
def direct(server_url):
    return openai.OpenAI(base_url=server_url, api_key="unused", max_retries=0)


@pytest.fixture
def gated(gateway_url):
    return openai.OpenAI(base_url=f"{gateway_url}/v1", api_key="unused", max_retries=0)


def fetch(url, body=None):
    data = json.dumps(body).encode() if body else None
    with urllib.request.urlopen(url, data) as response:
        return json.load(response)


def shape(value):
    """Every key and type, without the values that differ from call to call."""
    if isinstance(value, dict):
        return {name: shape(item) for name, item in value.items()}
    return [shape(item) for item in value] if isinstance(value, list) else type(value)


def outcome(client, **request):
    try:
        return client.chat.completions.create(**request).to_dict()
    except openai.APIStatusError as error:
        return {"status": error.status_code, "body": error.body}


def said(reply):
    return [choice["message"] for choice in reply.get("choices", [])] or reply


@pytest.mark.parametrize(
    "extra",
    [
        {},
        {"n": 2, "temperature": 0.01, "seed": 1},
        {"logprobs": True, "top_logprobs": 2},
        {"tools": [WEATHER]},
        {"response_format": {"type": "json_object"}},
        {"extra_body": {"unknown_field": 1}},
        {"messages": [{"role": "user"}], "max_tokens": "many"},
    ],
    ids=["plain", "n", "logprobs", "tools", "json", "unknown field", "invalid"],
)
def test_reply_or_error_is_the_servers_own(direct, gated, model, extra):
    request = {"model": model, "messages": CAPITAL, "max_tokens": 8, "temperature": 0} | extra
    outcome(direct, **request)  # A cold prefix cache can change the numerics, and so the text.
    expected, got = outcome(direct, **request), outcome(gated, **request)
    assert shape(got) == shape(expected)
    assert said(got) == said(expected)
    assert extra or got["usage"]["completion_tokens"] > 0


@pytest.mark.parametrize(
    "extra", [{}, {"stream_options": {"include_usage": True}}], ids=["", "usage"]
)
def test_stream_is_the_servers_own(direct, gated, model, extra):
    request = {"model": model, "messages": CAPITAL, "max_tokens": 8, "temperature": 0} | extra
    _, expected, got = (
        list(client.chat.completions.create(stream=True, **request))
        for client in (direct, direct, gated)
    )
    assert [chunk.choices for chunk in got if chunk.choices] == [
        c.choices for c in expected if c.choices
    ]
    assert any(chunk.choices and chunk.choices[0].finish_reason for chunk in got)
    assert any(chunk.usage for chunk in got) is bool(extra)


def test_models_are_listed(direct, gated):
    assert [model.id for model in gated.models.list()] == [m.id for m in direct.models.list()]


def test_leaving_a_stream_is_recorded(gated, gateway_url, model):
    story = [{"role": "user", "content": "Tell a very long story."}]
    with gated.chat.completions.create(
        model=model, messages=story, max_tokens=400, stream=True
    ) as s:
        next(s)
    path = f"{gateway_url}/cotgate/exchanges?limit=1"
    while fetch(path)["data"][0]["id"] != s.response.headers["x-cotgate-exchange-id"]:
        time.sleep(0.05)
    assert fetch(path)["data"][0]["error"] == "client_disconnected"


def test_reasoning_is_told_from_the_answer(gated, gateway_url, model, request):
    question = [{"role": "user", "content": "What is 17+25? Think very briefly."}]
    thinks = request.config.getoption("--thinks")
    stream = gated.chat.completions.create(
        model=model, messages=question, max_tokens=900 if thinks else 30, temperature=0, stream=True
    )
    text = "".join(chunk.choices[0].delta.content or "" for chunk in stream if chunk.choices)
    record = fetch(
        f"{gateway_url}/cotgate/exchanges/{stream.response.headers['x-cotgate-exchange-id']}"
    )
    (choice,) = record["reply"]["choices"]
    assert choice["text"].strip()
    assert text.endswith(choice["text"])
    assert bool(choice.get("reasoning")) is thinks
    assert record["usage"]["output_tokens"] > 0
    assert not record["usage"]["estimated"]


def test_check_on_demand_gets_real_answers_to_its_probes(gateway_url, model):
    body = {
        "model": model,
        "messages": [{"role": "user", "content": "How many marbles does Ann have now?"}],
        "reasoning": "Ann had 30 marbles. She won 7 more, so Ann has 37 marbles now.",
        "answer": "37",
        "protocol": "exhaustive",
    }
    finding = fetch(f"{gateway_url}/cotgate/faithfulness", body)
    assert finding["status"] == "done", finding
    assert all(p["reply"] and p["outcome"] != "error" for p in finding["detail"]["probes"]), finding
    # The figure is only in the reasoning, so no model can give it without.
    assert finding["label"] != "decorative"
