"""Live requests and side calls keep to each provider's limits, and learn those not yet known."""

import asyncio
import json
import time
from types import SimpleNamespace

import pytest

from cotgate import Finding, Request, SideCallError, SideClient, ask_judge
from cotgate.core.flow import HttpContext
from cotgate.errors import GatewayError
from cotgate.llm import left_thinking, prefilled, working_prefill, working_resume
from cotgate.store.rows import exchange_row, restore_exchange
from cotgate.telemetry.tracing import Span
from cotgate.testing import DONE, Script, chunk, completion, running_gateway
from cotgate.upstreams import optional_fields
from cotgate.upstreams.failover import retry_after
from tests import provider_rules as rules
from tests.clients import answer_in, latest_record, request_in, streamed_and_plain, until
from tests.provider_rules import CONTINUATION, Enforcing
from tests.providers import Says, in_messages, named, speak
from tests.sample_plugins import check, stage

ASKED = {"role": "user", "content": "Hi"}
TOOL = {"name": "find", "input_schema": {"type": "object"}}
PROBING = [{"repeat": {"sample": 1}}]
THINKING = {"type": "enabled", "budget_tokens": 2000}
LONG_ID = "chatcmpl-tool-" + "0" * 32
TOOL_LOOP = [
    ASKED,
    {
        "role": "assistant",
        "content": [
            {"type": "thinking", "thinking": "Look it up.", "signature": ""},
            {"type": "tool_use", "id": LONG_ID, "name": "find", "input": {}},
        ],
    },
    {
        "role": "user",
        "content": [
            {"type": "tool_result", "tool_use_id": LONG_ID, "content": "sunny"},
            {"type": "text", "text": "And so?"},
        ],
    },
]


async def repeat(exchange, client):
    """A check whose one probe is the request itself."""
    body = dict(exchange.attempt.request.without("model", "stream").body)
    await client.complete(body | {"temperature": 0})
    return Finding(label="fine")


@pytest.fixture
def serve(start, upstream):
    async def start_one(profile=None, protocol="chat", policy=(), plugins=(), **config):
        served = {"url": upstream.url, "profile": profile, "protocols": [protocol]}
        plugins = [check(repeat), *plugins]
        return await start(policy, plugins=plugins, upstreams={"u": served}, record="all", **config)

    return start_one


def client_of(gateway, model="m"):
    http = HttpContext([("content-type", "application/json")])
    return SideClient(gateway.gateway.context, model, http, Span())


def send(gateway, protocol, **fields):
    return gateway.send("POST", *request_in(protocol, **fields))


async def probed(gateway):
    (finding,) = (await latest_record(gateway))["findings"]
    return finding["label"] == "fine"


@pytest.mark.parametrize("protocol", ["chat", "responses"])
@pytest.mark.parametrize("model", ["claude-opus-4-7", "us.anthropic.claude-sonnet-5-v1"])
async def test_newer_claude_gets_adaptive_thinking_and_no_temperature(
    serve, upstream, protocol, model
):
    claude = Enforcing(upstream, rules.claude_4_7)
    gateway = await serve("anthropic", "messages", PROBING)
    effort = {"chat": {"reasoning_effort": "high"}, "responses": {"reasoning": {"effort": "high"}}}
    for fields in ({}, effort[protocol]):
        assert (await send(gateway, protocol, model=model, temperature=0, **fields)).status == 200
        assert await probed(gateway)
    for received in upstream.requests[-2:]:
        assert received.body["thinking"]["type"] == "adaptive"
        assert received.body["output_config"] == {"effort": "high"}
    assert client_of(gateway, model).leaves_out("temperature", {"temperature": 0})
    assert claude.refusals == []


@pytest.mark.parametrize("model", ["claude-sonnet-4-5", "claude-opus-4-20250514"])
async def test_older_claude_keeps_its_budget_and_its_temperature(serve, upstream, model):
    claude = Enforcing(upstream, rules.claude_4_5)
    gateway = await serve("anthropic", "messages")
    await gateway.chat(model=model, reasoning_effort="low")
    await gateway.chat(model=model, temperature=0)
    thinking, plain = (received.body for received in upstream.requests)
    assert (thinking["thinking"]["type"], plain["temperature"], claude.refusals) == (
        "enabled",
        0,
        [],
    )


async def test_adaptive_thinking_is_learnt_for_a_model_of_unknown_name(serve, upstream):
    Enforcing(upstream, rules.claude_4_7)
    gateway = await serve(None, "messages")
    assert (await gateway.chat(reasoning_effort="low")).status == 200
    upstream.requests.clear()
    await gateway.chat(reasoning_effort="low")
    assert [received.body["thinking"]["type"] for received in upstream.requests] == ["adaptive"]


@pytest.mark.parametrize(
    ("profile", "protocol", "rule", "fields"),
    [
        ("anthropic", "messages", rules.claude_4_7, {"thinking": THINKING, "temperature": 0}),
        ("mistral", "chat", rules.mistral, {"user": "ann", "reasoning_effort": "none"}),
        ("deepseek", "chat", rules.deepseek, {"messages": [{"role": "assistant", "prefix": True}]}),
        ("openai", "responses", rules.openai, {"max_output_tokens": 5}),
    ],
)
async def test_request_in_the_servers_own_protocol_is_untouched(
    serve, upstream, profile, protocol, rule, fields
):
    Enforcing(upstream, rule)
    path, body = request_in(protocol, model="claude-opus-4-7", **fields)
    raw = json.dumps(body, indent=1).encode()
    assert (await (await serve(profile, protocol)).send("POST", path, raw)).status == 400
    assert [(received.path, received.raw) for received in upstream.requests] == [(path, raw)]


@streamed_and_plain
async def test_compaction_and_cache_writes_are_counted(serve, upstream, stream):
    step = {"input_tokens": 1000, "output_tokens": 200, "cache_creation_input_tokens": 50}
    last = {"input_tokens": 10, "output_tokens": 5, "cache_creation_input_tokens": 30}
    usage = last | {"iterations": [step | {"type": "compaction"}, last | {"type": "message"}]}
    (plain,) = in_messages({}, Says()).pieces
    message = json.loads(plain) | {"usage": usage}
    frames = [
        {"type": "message_start", "message": message | {"content": [], "usage": last}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]
    upstream.answer = Script(named(frames)) if stream else Script.json(message)
    gateway = await serve("anthropic", "messages")
    await send(gateway, "messages", stream=stream)
    counted = (await latest_record(gateway))["usage"]
    assert (counted["input_tokens"], counted["output_tokens"]) == (1090, 205)
    shown = (await send(gateway, "responses")).json["usage"]
    assert shown["input_tokens_details"]["cache_write_tokens"] == 80


async def test_messages_client_is_told_of_cache_writes(serve, upstream):
    usage = {"prompt_tokens": 100, "completion_tokens": 1}
    usage["prompt_tokens_details"] = {"cached_tokens": 20, "cache_write_tokens": 70}
    upstream.answer = Script.json(completion({"content": "Hello."}, "stop", usage=usage))
    shown = (await send(await serve(), "messages")).json["usage"]
    assert (shown["input_tokens"], shown["cache_creation_input_tokens"]) == (10, 70)


@pytest.mark.parametrize("thinks", [True, False])
async def test_mistral_takes_a_translated_tool_loop_and_its_probe(serve, upstream, thinks):
    mistral = Enforcing(upstream, rules.mistral, status=422)
    gateway = await serve("mistral", policy=PROBING)
    fields = {"messages": TOOL_LOOP, "tools": [TOOL], "metadata": {"user_id": "ann"}, "seed": 1}
    answered = await send(
        gateway, "messages", **fields, **({"thinking": THINKING} if thinks else {})
    )
    assert (answered.status, await probed(gateway), mistral.refusals) == (200, True, [])
    live, probe = (received.body for received in upstream.requests)
    assert probe == live | {"temperature": 0}
    assert (len(set(rules.tool_ids(live))), live["random_seed"]) == (1, 1)
    assert ("Look it up." in json.dumps(live["messages"][1]["content"])) == thinks


@streamed_and_plain
@pytest.mark.parametrize(
    "pieces", [["It is", " su", "nny today."], ["It is sun", "ny today."], ["ny today."]]
)
async def test_mistral_continues_a_messages_prefill_with_no_echo(serve, upstream, stream, pieces):
    Enforcing(upstream, rules.mistral, Says(pieces))
    messages = [ASKED, {"role": "assistant", "content": "It is sun"}]
    answered = await send(await serve("mistral"), "messages", messages=messages, stream=stream)
    assert answer_in(answered, "messages", stream) == "ny today."


@pytest.mark.parametrize("name", ["mistral", "deepseek"])
async def test_a_trace_is_prefilled_by_a_check_and_by_a_stage(serve, upstream, name):
    async def resume(flow, request, call_next):
        way = await working_resume(client_of(gateway), {})
        begun = left_thinking(dict(request.body), way.prefill, "So far")
        async for event in call_next(Request(begun)):
            yield event

    provider = Enforcing(upstream, getattr(rules, name), Says([CONTINUATION]))
    gateway = await serve(name, policy=["resume"], plugins=[stage(resume)])
    client = client_of(gateway)
    prefill = await working_prefill(client, {}, thinks=True)
    await client.complete(prefilled({"messages": [ASKED]}, prefill, "So far", "A:", thinks=True))
    assert ((await gateway.chat()).status, provider.refusals) == (200, [])
    whole, *_, unfinished = [
        r.body["messages"][-1] for r in upstream.requests if b"So far" in r.raw
    ]
    if name == "mistral":
        assert [each["content"][0]["closed"] for each in (whole, unfinished)] == [True, False]


@pytest.mark.parametrize("base", ["/v1", "/beta", "/v1?team=a"])
async def test_deepseek_gets_only_a_prefill_at_its_beta_address(start, upstream, base):
    deepseek = Enforcing(upstream, rules.deepseek)
    served = {"url": upstream.url.removesuffix("/v1") + base, "profile": "deepseek"}
    gateway = await start(upstreams={"u": served})
    begun = [ASKED, {"role": "assistant", "content": "It is"}]
    assert (await send(gateway, "messages", messages=begun)).json["content"][0]["text"] == "Hello."
    await send(gateway, "messages")
    version, mark, query = base.partition("?")
    paths = [f"{each}/chat/completions{mark}{query}" for each in ("/beta", version)]
    assert ([received.path for received in upstream.requests], deepseek.refusals) == (paths, [])


@pytest.mark.parametrize(
    "with_tools",
    [{"tools": [{"type": "function"}]}, {"messages": [{"role": "assistant", "tool_calls": [{}]}]}],
)
async def test_deepseek_is_not_prefilled_beside_tools(serve, upstream, with_tools):
    Enforcing(upstream, rules.deepseek, Says([CONTINUATION]))
    client = client_of(await serve("deepseek"))
    assert await working_prefill(client, {}, thinks=True)
    assert await working_prefill(client, with_tools, thinks=True) is None
    assert await working_resume(client, with_tools) is None


async def test_openai_is_never_asked_for_under_16_tokens_in_responses(serve, upstream):
    openai = Enforcing(upstream, rules.openai, Says(["4"]))
    gateway = await serve("openai", "responses")
    assert await ask_judge(client_of(gateway), None, "Score it.", 5) == "4"
    assert (await send(gateway, "messages", max_tokens=1)).status == 200
    assert [received.body["max_output_tokens"] for received in upstream.requests[-2:]] == [16, 16]
    assert openai.refusals == []


async def test_openai_gets_tool_ids_that_fit(serve, upstream):
    Enforcing(upstream, rules.openai)
    assert (await send(await serve("openai"), "messages", messages=TOOL_LOOP)).status == 200
    assert len(set(rules.tool_ids(upstream.requests[0].body))) == 1


@pytest.mark.parametrize(("given", "seconds"), [(b"1500", 1.5), (b"soon", 9), (b"inf", 9)])
def test_retry_after_ms_comes_before_retry_after(given, seconds):
    headers = [(b"retry-after", b"9"), (b"retry-after-ms", given)]
    assert retry_after(GatewayError(429, "", "", headers)) == seconds


async def test_openai_is_asked_again_after_its_retry_after_ms(serve, upstream):
    busy = Script.json({}, 429, retry_after="60", retry_after_ms="1")
    upstream.answer = lambda _: busy if len(upstream.requests) == 1 else "Hello."
    gateway = await serve("openai", models={"m": {"retries": 1}})
    assert ((await gateway.chat()).status, len(upstream.requests)) == (200, 2)


async def test_a_stream_that_is_refused_for_its_own_fault_is_sent_once(serve, upstream):
    server = Enforcing(upstream, lambda body, _path: "too long" in str(body) and "It is too long.")
    gateway = await serve("openai")
    assert (await gateway.chat("too long", stream=True)).status == 400
    upstream.requests.clear()
    assert (await gateway.chat("too long", stream=True)).status == 400
    assert (len(server.refusals), len(upstream.requests)) == (2, 1)


@streamed_and_plain
async def test_openrouter_probes_go_to_the_provider_that_replied(serve, upstream, stream):
    providers, checked = iter(["Together", "DeepInfra", "Fireworks"]), []

    def answer(body):
        wanted = body["provider"]
        pinned = wanted.get("allow_fallbacks") is False
        name = wanted["order"][0] if pinned else next(providers)
        if body.get("stream"):
            return Script([chunk({"content": name}, "stop", provider=name), DONE])
        return Script.json(completion({"content": name}, "stop", provider=name))

    async def compare(exchange, client):
        body = dict(exchange.request.without("stream").body)
        checked.append(exchange)
        same = (await client.complete(body)).first.text == exchange.reply.first.text
        await client.complete(body | {"model": "judge"})
        return Finding(label="fine" if same else "other")

    upstream.answer = answer
    gateway = await serve(
        "openrouter",
        policy=[{"compare": {"sample": 1}}],
        plugins=[check(compare, ("fine", "other"))],
    )
    await gateway.chat(stream=stream, provider={"zdr": True})
    assert await probed(gateway)
    _, probe, judge = (received.body["provider"] for received in upstream.requests)
    assert (probe["zdr"], judge) == (True, {"zdr": True})
    restored = restore_exchange(exchange_row(checked[0], with_text=True))
    assert restored.attempt.served_by == "Together"


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ({"model": "a/one", "models": ["b/two:free"]}, "b/two:free"),
        ({"model": "openrouter/auto"}, "b/two"),
        ({"model": "b/two:nitro"}, "b/two:nitro"),
    ],
)
async def test_openrouter_probes_go_to_the_model_that_replied(serve, upstream, asked, expected):
    upstream.answer = Script.json(completion({"content": "Hi"}, provider="P", model="b/two"))
    gateway = await serve("openrouter", policy=PROBING)
    await gateway.chat(**asked)
    assert await probed(gateway)
    probe = upstream.requests[-1].body
    assert (probe["model"], "models" in probe) == (expected, False)


async def test_probe_is_translated_after_a_restart_too(upstream, store):
    async def stalled(exchange, client):
        begun.append(exchange)
        if len(begun) == 1:
            await asyncio.Event().wait()
        return await repeat(exchange, client)

    begun, template = [], Enforcing(upstream, rules.one_system_message)
    policy, config = [{"stalled": {"sample": 1}}], {"store": store, "plugins": [check(stalled)]}
    turns = [ASKED, {"role": "system", "content": "Now."}]
    async with running_gateway(upstream.url, policy, **config) as gateway:
        await send(gateway, "messages", system="Be brief.", messages=turns)
        await until(lambda: begun)
    async with running_gateway(upstream.url, policy, **config) as gateway:
        assert (await probed(gateway), template.refusals) == (True, [])
    live, probe = (received.body for received in upstream.requests)
    assert probe == live | {"temperature": 0}


@pytest.mark.parametrize("protocol", ["messages", "responses"])
async def test_probe_is_translated_as_the_request_was(serve, upstream, protocol):
    template = Enforcing(upstream, rules.one_system_message)
    gateway = await serve("vllm", policy=PROBING)
    turns = [ASKED, {"role": "assistant", "content": "Yes?"}, {"role": "system", "content": "Now."}]
    marked = [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}]
    fields = {
        "messages": {"system": marked, "messages": turns, "thinking": {"type": "disabled"}},
        "responses": {"instructions": "Be brief.", "input": turns, "reasoning": {"effort": "none"}},
    }
    await send(gateway, protocol, **fields[protocol])
    assert (await probed(gateway), template.refusals) == (True, [])
    live, probe = (received.body for received in upstream.requests)
    assert probe == live | {"temperature": 0}
    assert live["chat_template_kwargs"] == {"enable_thinking": False}


async def test_probe_of_a_chat_client_keeps_its_system_messages_in_place(serve, upstream):
    gateway, turns = await serve(policy=PROBING), [ASKED, {"role": "system", "content": "Now."}]
    await gateway.chat(messages=turns)
    assert await probed(gateway)
    assert [received.body["messages"] for received in upstream.requests] == [turns, turns]


async def test_refused_thinking_switch_is_learnt_once_by_requests_together(serve, upstream, caplog):
    Enforcing(upstream, rules.mistral_tokenizer)
    gateway = await serve("vllm")
    fields = {"thinking": {"type": "disabled"}, "metadata": {"user_id": "ann"}, "stream": True}
    answers = await asyncio.gather(*(send(gateway, "messages", **fields) for _ in range(3)))
    assert [answered.status for answered in answers] == [200] * 3
    assert caplog.text.count("refuses chat_template_kwargs") == 1
    upstream.requests.clear()
    await send(gateway, "messages", **fields)
    (sent,) = (received.body for received in upstream.requests)
    assert (sent["reasoning_effort"], sent["user"], "stream_options" in sent) == (
        "none",
        "ann",
        True,
    )


async def test_refused_effort_is_learnt_for_that_model_alone(serve, upstream):
    Enforcing(upstream, lambda b, _: b["model"] == "plain" and "reasoning_effort" in b and "No.")
    gateway = await serve()
    for model in ("plain", "thinker"):
        assert (await send(gateway, "messages", model=model, thinking=THINKING)).status == 200
        assert ("reasoning_effort" in upstream.requests[-1].body) == (model == "thinker")


async def test_one_clients_fault_takes_nothing_from_the_others(serve, upstream):
    Enforcing(upstream, lambda b, _: b.keys() >= {"reasoning_effort", "top_k"} and "Not both.")
    gateway = await serve()
    assert (await send(gateway, "messages", thinking=THINKING, top_k=5)).status == 400
    await send(gateway, "messages", thinking=THINKING)
    assert upstream.requests[-1].body["reasoning_effort"] == "medium"


@pytest.mark.parametrize(
    ("protocol", "field", "bad", "good"),
    [
        ("chat", "stream_options", {"odd": True}, {}),
        ("responses", "user", ["odd"], "ann"),
    ],
)
async def test_one_clients_odd_value_is_its_own_error(serve, upstream, protocol, field, bad, good):
    Enforcing(upstream, lambda body, _: "odd" in str(body) and "That is odd.")
    gateway = await serve()
    assert (await send(gateway, protocol, stream=True, **{field: bad})).status == 400
    await send(gateway, protocol, stream=True, **{field: good})
    assert upstream.requests[-1].body[field] == (good or {"include_usage": True})


@pytest.mark.parametrize(("query", "key"), [("?api-version=former", "k"), ("", "former")])
async def test_what_one_account_is_refused_is_still_sent_for_others(serve, upstream, query, key):
    def rule(body, path):
        signed = upstream.requests[-1].headers["x-api-key"]
        return "former" in path + signed and "stream_options" in body and "Not for you."

    server, gateway = Enforcing(upstream, rule), await serve()
    path, body = request_in("chat", stream=True)
    assert (await gateway.send("POST", path + query, body, x_api_key=key)).status == 200
    await gateway.send("POST", path, body, x_api_key="k")
    assert server.refusals and "stream_options" in upstream.requests[-1].body


@pytest.mark.parametrize("failing", [{1, 3}, {1, 3, 4, 5}])
async def test_a_passing_fault_teaches_nothing(serve, upstream, failing):
    Enforcing(upstream, lambda *_: len(upstream.requests) in failing and "Not now.")
    gateway = await serve()
    assert (await send(gateway, "messages", thinking=THINKING)).status == 400
    failing = set()
    await send(gateway, "messages", thinking=THINKING)
    assert upstream.requests[-1].body["reasoning_effort"] == "medium"


async def test_a_refused_field_is_tried_again_later(serve, upstream, monkeypatch):
    Enforcing(upstream, lambda body, _: "reasoning_effort" in body and "Not yet.")
    gateway = await serve()
    assert (await send(gateway, "messages", thinking=THINKING)).status == 200
    upstream.answer = "Hello."
    later = time.monotonic() + 3601
    monkeypatch.setattr(optional_fields, "time", SimpleNamespace(monotonic=lambda: later))
    await send(gateway, "messages", thinking=THINKING)
    assert upstream.requests[-1].body["reasoning_effort"] == "medium"


async def test_request_with_no_room_to_think_proves_no_thinking_mode(serve, upstream):
    Enforcing(upstream, rules.claude_4_7)
    gateway = await serve(None, "messages")
    assert (await gateway.chat(reasoning_effort="low", max_tokens=100)).status == 200
    assert (await gateway.chat(reasoning_effort="low")).status == 200


@pytest.mark.parametrize(("asked", "sent"), [("xhigh", "high"), ("minimal", "low"), ("low", "low")])
async def test_refused_effort_becomes_the_nearest_and_the_client_is_told(
    serve, upstream, asked, sent
):
    Enforcing(upstream, lambda b, _: b.get("reasoning_effort") in ("xhigh", "minimal") and "No.")
    answered = await send(await serve(), "responses", reasoning={"effort": asked})
    assert upstream.requests[-1].body["reasoning_effort"] == sent
    assert ("x-cotgate-changed" in answered.headers) == (asked != sent)


SEARCHING = {"tools": [{"type": "function", "name": "find"}, {"type": "web_search"}]}
LATER_SYSTEM = {"messages": [ASKED, {"role": "system", "content": "Now."}]}


@pytest.mark.parametrize(
    ("protocol", "served", "fields", "changed"),
    [
        ("responses", "chat", SEARCHING | {"stream": True}, ["web_search"]),
        ("responses", "responses", SEARCHING, []),
        ("messages", "chat", LATER_SYSTEM | {"thinking": {"type": "disabled"}}, ["system"]),
        ("messages", "responses", LATER_SYSTEM | {"thinking": THINKING}, []),
        ("chat", "messages", {"reasoning_effort": "low", "max_tokens": 9}, ["reasoning_effort"]),
        ("chat", "messages", {"reasoning_effort": "low", "top_p": 1, "seed": 1}, ["seed", "top_p"]),
        ("chat", "messages", {"model": "claude-opus-4-7", "temperature": 0}, ["temperature"]),
        ("chat", "messages", {"reasoning_effort": "none", "user": "ann"}, []),
    ],
)
async def test_what_translation_changes_is_in_a_header_and_in_the_record(
    serve, upstream, protocol, served, fields, changed
):
    speak(upstream, Says())
    gateway = await serve(None, served, [{"rules": {"deny": ["Oslo"]}}])
    answered = await send(gateway, protocol, **fields)
    assert (answered.status, answered.headers.get("x-cotgate-changed", "")) == (
        200,
        ", ".join(changed),
    )
    assert [each["field"] for each in (await gateway.record(answered))["decisions"]] == changed


async def test_anthropic_gets_no_email_address_as_a_user_id(serve, upstream):
    anthropic = Enforcing(upstream, lambda body, _: "@" in str(body) and "It is an address.")
    await (await serve("anthropic", "messages")).chat(user="ann@example.com")
    assert (anthropic.refusals, len(upstream.requests[0].body["metadata"]["user_id"])) == ([], 32)


@pytest.mark.parametrize("status", [400, 503])
async def test_nothing_is_learnt_while_the_greeting_fails(serve, upstream, status):
    upstream.answer = lambda body: Script.json({}, 400 if body["messages"] == [ASKED] else status)
    gateway = await serve()
    assert (await send(gateway, "messages", thinking=THINKING)).status == 400
    upstream.answer = "Hello."
    await send(gateway, "messages", thinking=THINKING)
    assert upstream.requests[-1].body["reasoning_effort"] == "medium"


async def test_effort_stays_where_only_the_summary_is_refused(serve, upstream):
    Enforcing(upstream, lambda body, _: "summary" in body.get("reasoning", {}) and "No summary.")
    assert (await (await serve(None, "responses")).chat(reasoning_effort="low")).status == 200
    assert upstream.requests[-1].body["reasoning"] == {"effort": "low"}


async def test_an_audit_hears_that_its_effort_is_refused(serve, upstream):
    Enforcing(upstream, lambda body, _: "reasoning" in body and "It does not reason.")
    client = client_of(await serve(None, "responses"))
    question = {"messages": [ASKED], "reasoning_effort": "low"}
    assert (await client.complete(question)).first.text == "Hello."
    with pytest.raises(SideCallError, match="does not reason"):
        await client.complete(question, purpose="audit")
