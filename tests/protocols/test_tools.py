"""Custom, namespaced and deferred tools, and what else agents put in a conversation."""

import json

import pytest

from benchmarks.agents.rules import FAULTS
from cotgate import Finding, ToolCall
from cotgate.core.request import with_addition, with_instruction
from cotgate.protocols.codecs import CODECS
from cotgate.testing import DONE, Script, chunk, completion
from tests.clients import CLIENTS, PARAMETERS, request_in, speaking, streamed_and_plain
from tests.providers import RESPONSES_FRAME, Says, in_responses, named, speak
from tests.sample_plugins import check, stage

FIND = {"type": "function", "name": "find", "parameters": PARAMETERS}
PATCH = {"type": "custom", "name": "patch"}
FILES = {"type": "namespace", "name": "files", "description": "Files.", "tools": [FIND, PATCH]}
PATCH_CALL = {"type": "custom_tool_call", "name": "patch", "namespace": "files"}
TEXT = 'one "Oslo"\n\\ é Rome'
USER = {"role": "user", "content": "Hi"}


def read(protocol, **fields):
    return CODECS[protocol].read(request_in(protocol, **fields)[1], None)


def written(protocol, request):
    return json.loads(CODECS[protocol].write(request))


def names_in(request):
    return [tool["function"]["name"] for tool in request.body["tools"]]


def output_of(answered, stream):
    if not stream:
        return answered.json["output"]
    for frame in answered.chunks:
        RESPONSES_FRAME.validate_python(frame)
    output = answered.chunks[-1]["response"]["output"]
    pieces = [f["delta"] for f in answered.chunks if f["type"].endswith("call_input.delta")]
    assert "".join(pieces) == "".join(item.get("input", "") for item in output)
    return output


def calling(served):
    """A custom call and a function's, both in a namespace, a character at a time."""
    found = json.dumps({"q": "Rome"})
    if served == "responses":
        calls = [("a", PATCH_CALL, TEXT), ("b", {"name": "find", "namespace": "files"}, found)]
    else:
        calls = [("a", "files__patch", json.dumps({"input": TEXT})), ("b", "files__find", found)]
    return Says([], calls=[(call_id, name, list(text)) for call_id, name, text in calls])


@pytest.mark.parametrize("served", CLIENTS)
async def test_rules_and_targets_read_custom_and_namespaced_calls(start, upstream, served):
    speak(upstream, calling(served))
    targets = [{"tool": "patch", "pattern": "Oslo"}, {"tool": "files__find", "pattern": "Paris"}]
    policies = {
        "default": [
            {"rules": {"redact": ["Rome", r'"Oslo"\n', "^files$"]}},
            {"consistency": {"sample": 0, "targets": targets}},
        ],
        "deny": [{"rules": {"deny": [r'"Oslo"\n']}}],
    }
    models = {"m": {}, "strict": {"policy": "deny"}}
    gateway = await start(policies=policies, models=models, **speaking(upstream, served))
    for stream in (True, False):
        path, body = request_in("responses", tools=[FILES], stream=stream)
        answered = await gateway.send("POST", path, body)
        patch, find = output_of(answered, stream)
        assert patch.items() >= (PATCH_CALL | {"input": "one [REDACTED]\\ é [REDACTED]"}).items()
        assert (find["namespace"], find["name"]) == ("files", "find")
        assert json.loads(find["arguments"]) == {"q": "[REDACTED]"}
        assert len((await gateway.record(answered))["findings"]) == 1
        refused = await gateway.send("POST", path, body | {"model": "strict"})
        assert b"policy_violation" in refused.raw and b"Oslo" not in refused.raw


@pytest.mark.parametrize("served", CLIENTS)
async def test_gate_reads_a_custom_input_as_its_tool_would(start, upstream, served):
    async def wary(exchange, client):
        return Finding(label="bad")

    says = calling(served)
    says.reasoning = ["A secret plan."]
    speak(upstream, says)
    gate = {"mode": "gate", "reject": ["bad"], "sample": 0}
    policies = {
        name: [{"reasoning": {"show": False}}, {"wary": gate | {"targets": [{"pattern": pattern}]}}]
        for name, pattern in {"default": r'"Oslo"\n', "other": "Paris"}.items()
    }
    config = {"policies": policies, "models": {"m": {}, "other": {"policy": "other"}}}
    gateway = await start(plugins=[check(wary, ("bad",))], **config, **speaking(upstream, served))
    for stream in (True, False):
        path, body = request_in("responses", tools=[FILES], stream=stream)
        blocked = await gateway.send("POST", path, body)
        assert b"Oslo" not in blocked.raw and b"secret" not in blocked.raw
        passed = await gateway.send("POST", path, body | {"model": "other"})
        assert output_of(passed, stream)[-2]["input"] == TEXT and b"secret" not in passed.raw


@pytest.mark.parametrize("served", CLIENTS)
async def test_rules_read_earlier_custom_calls_and_their_results(start, upstream, served):
    speak(upstream, Says())
    rules = {"redact": [r'"Oslo"\n'], "deny": ["(?m)^Paris"]}
    gateway = await start([{"rules": rules}], **speaking(upstream, served))

    async def send(given, output):
        result = {"type": "custom_tool_call_output", "call_id": "a", "output": output}
        items = [USER, PATCH_CALL | {"call_id": "a", "input": given}, result]
        return await gateway.send("POST", *request_in("responses", tools=[FILES], input=items))

    assert (await send(TEXT, [{"type": "input_text", "text": TEXT}])).status == 200
    for texts in (("To\nParis", "Done"), ("Go", "To\nParis")):
        assert b"policy_violation" in (await send(*texts)).raw
    (received,) = upstream.requests
    assert (received.raw.count(b"[REDACTED]"), b"Oslo" in received.raw) == (2, False)


async def test_target_finds_a_tool_whose_name_was_shortened(start, upstream):
    space = "mcp." + "x" * 70
    speak(upstream, lambda b: Says([], calls=[("a", b["tools"][0]["function"]["name"], ["{}"])]))
    gateway = await start([{"consistency": {"sample": 0, "targets": [{"tool": f"{space}__find"}]}}])
    answered = await gateway.send("POST", *request_in("responses", tools=[FILES | {"name": space}]))
    assert len((await gateway.record(answered))["findings"]) == 1


@pytest.mark.parametrize(
    ("tools", "clash"),
    [
        ([FILES, FILES | {"name": "files__"}], True),
        ([FIND, PATCH | {"name": "find"}], True),
        ([FIND, FILES | {"name": "functions"}], False),
    ],
)
def test_two_tools_never_share_a_name(tools, clash):
    assert bool(read("responses", tools=tools).original.gaps) == clash


@pytest.mark.parametrize("served", ["responses", "messages"])
async def test_chat_clients_custom_tool_is_refused_by_name_elsewhere(start, upstream, served):
    gateway = await start(**speaking(upstream, served))
    error = (await gateway.chat(tools=[{"type": "custom", "custom": {"name": "p"}}])).json["error"]
    assert (error["code"], "custom tool" in error["message"]) == ("unsupported_feature", True)


@pytest.mark.parametrize("served", ["chat", "messages"])
async def test_system_message_does_not_part_a_call_from_its_result(start, upstream, served):
    speak(upstream, Says())
    result = {"type": "custom_tool_call_output", "call_id": "a", "output": "Done"}
    note = {"role": "developer", "content": "Approved."}
    items = [USER, PATCH_CALL | {"call_id": "a", "input": ""}, note, result]
    gateway = await start(**speaking(upstream, served))
    await gateway.send("POST", *request_in("responses", tools=[FILES], input=items))
    (received,) = upstream.requests
    assert (list(FAULTS[served](received.body)), b"Approved." in received.raw) == ([], True)


async def test_refusal_in_mid_stream_is_a_failed_response(start, upstream):
    speak(upstream, Says(["A long and harmless start. ", "Then Oslo."]))
    gateway = await start([{"rules": {"deny": ["Oslo"]}}], **speaking(upstream, "responses"))
    frames = (await gateway.send("POST", *request_in("responses", stream=True))).chunks
    cause = RESPONSES_FRAME.validate_python(frames[-2]).response.error
    assert (cause.code, cause.message) == ("invalid_prompt", frames[-1]["error"]["message"])
    assert [frame["sequence_number"] for frame in frames] == list(range(len(frames)))


@streamed_and_plain
async def test_untouched_custom_call_passes_as_bytes_and_is_recorded(start, upstream, stream):
    path, body = request_in("responses", tools=[FILES], stream=stream)
    upstream.answer = script = in_responses(body, calling("responses"))
    gateway = await start(record="all", **speaking(upstream, "responses"))
    answered = await gateway.send("POST", path, body)
    assert answered.raw == b"".join(script.pieces)
    call = (await gateway.record(answered))["reply"]["choices"][0]["tool_calls"][0]
    assert (call["name"], json.loads(call["arguments"])) == ("files__patch", {"input": TEXT})


async def test_custom_call_may_be_changed_after_its_start_has_gone_out(start, upstream):
    async def shout(flow, request, call_next):
        async for event in call_next(request):
            changes = isinstance(event, ToolCall) and event.arguments == "é"
            yield event.replace(arguments="É") if changes else event

    speak(upstream, calling("responses"))
    gateway = await start(["shout"], plugins=[stage(shout)], **speaking(upstream, "responses"))
    answered = await gateway.send("POST", *request_in("responses", tools=[FILES], stream=True))
    assert output_of(answered, True)[0]["input"] == TEXT.replace("é", "É")


async def test_custom_input_is_found_in_what_a_model_writes(gateway, upstream):
    cases = {'{"patch": "A"}': "A", "A\nB": "A\nB", '{"input": "A", "why": "B"}': "A", "{}": ""}
    speak(upstream, Says([], calls=[(f"c{n}", "patch", [text]) for n, text in enumerate(cases)]))
    answered = await gateway.send("POST", *request_in("responses", tools=[PATCH]))
    assert [item["input"] for item in answered.json["output"]] == list(cases.values())


@streamed_and_plain
async def test_chat_clients_custom_call_is_redacted_and_probed(start, upstream, stream):
    def call(text, **start):
        named = {"name": "patch"} if start else {}
        return {"tool_calls": [{"index": 0, "custom": named | {"input": text}, **start}]}

    def answer(body):
        thought = {"reasoning_content": "The file is 9 years old. So it needs a patch."}
        if "tools" not in body:
            return "4"
        if len(upstream.requests) > 1:
            return Script.json(completion(call("to Rome", id="a", type="custom")))
        if not body.get("stream"):
            return Script.json(completion(thought | call("to Rome", id="a", type="custom")))
        deltas = [thought, call("to Ro", id="a", type="custom"), call("me")]
        return Script([*map(chunk, deltas), chunk({}, "tool_calls"), DONE])

    upstream.answer, tools = answer, [{"type": "custom", "custom": {"name": "patch"}}]
    check = {"sample": 0, "targets": [{"tool": "patch"}]}
    gateway = await start([{"rules": {"redact": ["Rome"]}}, {"faithfulness": check}])
    answered = await gateway.chat(tools=tools, stream=stream)
    choices = [data["choices"][0] for data in (answered.chunks if stream else [answered.json])]
    calls = [
        c for each in choices for c in each.get("delta", each.get("message")).get("tool_calls", ())
    ]
    assert "".join(call["custom"]["input"] for call in calls) == "to [REDACTED]"
    (finding,) = (await gateway.record(answered))["findings"]
    assert finding["label"] == "decorative"
    assert tools in [request.body.get("tools") for request in upstream.requests[1:]]


async def test_long_and_odd_names_are_sent_validly_and_come_back(gateway, upstream):
    spaces = ["mcp__" + "x" * 70 + end for end in "ab"] + ["mcp.dots", "mcp_dots"]

    def call_each(body):
        assert not list(FAULTS["chat"](body))
        names = [tool["function"]["name"] for tool in body["tools"]]
        return Says([], calls=[(f"c{n}", name, ["{}"]) for n, name in enumerate(names)])

    speak(upstream, call_each)
    tools = [FILES | {"name": name, "tools": [FIND]} for name in spaces]
    answered = await gateway.send("POST", *request_in("responses", tools=tools))
    assert [(c["namespace"], c["name"]) for c in answered.json["output"]] == [
        (name, "find") for name in spaces
    ]
    clash = request_in("responses", tools=[FILES, FIND | {"name": "files__find"}])
    assert "same name" in (await gateway.send("POST", *clash)).json["error"]["message"]


def test_grammar_and_forced_tool_are_translated():
    grammar = {"type": "grammar", "syntax": "regex", "definition": "a+b"}
    choice = {"type": "custom", "name": "patch"}
    request = read("responses", tools=[PATCH | {"format": grammar}], tool_choice=choice)
    sent = written("messages", request)
    assert sent["tool_choice"] == {"type": "tool", "name": "patch"}
    assert sent["tools"][0]["input_schema"]["properties"]["input"]["description"].endswith("a+b")


@pytest.mark.parametrize("in_item", [False, True])
def test_stage_may_remove_change_and_add_tools(in_item):
    def declaring(tools):
        item = {"type": "additional_tools", "role": "developer", "tools": tools}
        return {"input": [item, USER]} if in_item else {"input": [USER], "tools": tools}

    request = read("responses", **declaring([FILES]))
    patch = request.body["tools"][1]
    changed = patch | {"function": patch["function"] | {"description": "New."}}
    added = {"type": "function", "function": {"name": "more"}}
    sent = written("responses", request.replace(tools=[changed, added]))
    assert sent["tools"].pop() == {"type": "function", "name": "more", "strict": False}
    expected = declaring([FILES | {"tools": [PATCH | {"description": "New."}]}])
    assert sent == {"model": "m", "tools": []} | expected


def test_items_with_no_message_keep_their_places():
    tools = {"type": "additional_tools", "role": "developer", "tools": [FILES]}
    update = {"type": "configuration_update", "reasoning": {"effort": "high"}}
    reply, system = {"role": "assistant", "content": "Yes?"}, {"role": "developer", "content": "A"}
    items = [tools, system, USER, reply, update, USER]
    request = read("responses", input=items, reasoning={"effort": "low"})
    assert (request.body["reasoning_effort"], request.original.gaps) == ("high", [])
    messages = with_addition(with_instruction(request.body["messages"], "B"), "C")
    sent = written("responses", request.replace(messages=messages))
    assert sent["instructions"] == "A\n\nB"
    assert sent["input"] == [tools, USER, reply, update, USER | {"content": "Hi\n\nC"}]


def test_each_call_gets_one_result():
    def output(text):
        return {"type": "custom_tool_call_output", "call_id": "a", "output": text}

    call, reply = PATCH_CALL | {"call_id": "a", "input": ""}, {"role": "assistant", "content": "So"}
    items = [USER, call, output("one"), output("two"), reply, output("late"), call, output("new")]
    messages = read("responses", input=items).messages
    assert messages[2:5] == [("tool", "one\ntwo"), ("assistant", "So"), ("user", "late")]
    assert messages[-1] == ("tool", "new")


def test_deferred_tool_is_offered_once_it_is_loaded():
    search = {"type": "tool_search", "execution": "client", "parameters": PARAMETERS}
    tools, later = [search, FIND | {"defer_loading": True}], FIND | {"defer_loading": True}
    assert names_in(read("responses", tools=tools)) == ["tool_search"]
    found = {"type": "tool_search_output", "execution": "client", "call_id": "a", "tools": [later]}
    assert names_in(read("responses", tools=tools, input=[found])) == ["tool_search", "find"]

    tools = [{"name": name, "defer_loading": name != "a"} for name in "abcd"]
    loads = {"type": "tool_result", "tool_use_id": "t", "content": [reference(tool_name="b")]}
    changes = [
        {"type": "tool_removal", "tool": reference(name="a")},
        {"type": "tool_addition", "tool": reference(name="c")},
        {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": {"name": "e"}}},
    ]
    said = {"role": "user", "content": [loads, {"type": "text", "text": "Go"}]}
    request = read("messages", tools=tools, messages=[said, {"role": "system", "content": changes}])
    assert (names_in(request), request.original.gaps) == (["b", "c", "e"], [])
    sent = written(
        "messages", request.replace(messages=with_addition(request.body["messages"], "!"))
    )
    assert (sent["tools"], sent["messages"][0]["content"][0]) == (tools, loads)
    assert sent["messages"][1] == {"role": "system", "content": changes}


def reference(**name):
    return {"type": "tool_reference"} | name


async def test_later_system_messages_reach_a_chat_server_in_place(gateway, upstream):
    def system(text, **fields):
        return {"role": "system", "content": text} | fields

    use = {"type": "tool_use", "id": "t", "name": "find", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "t", "content": "R"}
    messages = [
        *(USER, system("A"), system("Gone", clear_at="next_user_message")),
        *({"role": "assistant", "content": "So"}, system("B"), USER),
        *({"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}),
        *(system("C", clear_at="next_user_message"), system([], output_config={"effort": "low"})),
    ]
    await gateway.send("POST", *request_in("messages", messages=messages, system="S"))
    assert [(m["role"], m["content"]) for m in upstream.requests[0].body["messages"]] == [
        ("system", "S"),
        ("user", "Hi\n<system>\nA\n</system>"),
        ("assistant", "So"),
        ("user", "<system>\nB\n</system>\nHi"),
        ("assistant", ""),
        ("tool", "R\n<system>\nC\n</system>"),
    ]


def test_added_user_turn_goes_before_a_closing_system_message():
    request = read("messages", messages=[USER, {"role": "system", "content": "A"}])
    sent = written(
        "messages", request.replace(messages=with_addition(request.body["messages"], "B"))
    )
    assert [message["role"] for message in sent["messages"]] == ["user", "user", "system"]


async def test_long_user_id_is_shortened_but_still_finds_its_records(start, upstream):
    gateway, user = await start(admin_key="a" * 32), json.dumps({"device_id": "0" * 159})
    for name in (user, user, user + " ", "eve@example.com"):
        await gateway.send("POST", *request_in("messages", metadata={"user_id": name}))
    first, again, other, short = (request.body["user"] for request in upstream.requests)
    assert (len(first), again, other != first, short) == (32, first, True, "eve@example.com")
    path = f"/cotgate/exchanges?user={user}"
    assert (await gateway.send("DELETE", path, x_api_key="a" * 32)).json["deleted"] == 2


@pytest.mark.parametrize("mode", [{"sample": 1}, {"mode": "gate", "reject": ["decorative"]}])
async def test_only_a_reply_that_searched_the_web_is_not_checked(start, upstream, mode):
    path, body = request_in("responses", tools=[FIND, {"type": "web_search"}], stream=True)
    search = {"type": "web_search_call", "id": "ws_1"}
    script = in_responses(body, Says())
    upstream.answer = script
    gateway = await start([{"faithfulness": mode}], **speaking(upstream, "responses"))
    reasons = []
    for extra in ([], named([{"type": "response.output_item.added", "item": search}])):
        script.pieces[1:1] = extra
        record = await gateway.record(await gateway.send("POST", path, body))
        reasons.append(record["findings"][0]["reason"])
    assert reasons == ["no_reasoning", "request_not_repeatable"]
    assert upstream.requests[0].body == body


async def test_web_search_is_left_out_only_where_it_is_optional(gateway, upstream):
    path, body = request_in("responses", tools=[FIND, {"type": "web_search"}])
    assert (await gateway.send("POST", path, body)).status == 200
    assert [tool["function"]["name"] for tool in upstream.requests[0].body["tools"]] == ["find"]
    assert (await gateway.send("POST", path, body | {"tool_choice": "required"})).status == 400
