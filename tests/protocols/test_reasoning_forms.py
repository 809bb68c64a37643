import json

import pytest

from cotgate.testing import DONE, Script, chunk, completion, every_split
from tests.sample_plugins import COMMON

THOUGHT = {"type": "thinking", "thinking": [{"type": "text", "text": "secret"}]}
DETAIL = {"type": "reasoning.text", "text": "secret"}
SIGNED = {"type": "thinking", "thinking": "secret", "signature": "c2ln"}
FORMS = {
    "reasoning_content": ({"reasoning_content": "secret"}, False),
    "reasoning": ({"reasoning": "secret"}, False),
    "both names": ({"reasoning": "secret", "reasoning_content": "secret"}, False),
    "explicit nulls": (
        {"reasoning_content": "secret", "reasoning": None, "tool_calls": None},
        False,
    ),
    "details": ({"reasoning": "secret", "reasoning_details": [DETAIL]}, False),
    "details alone": ({"reasoning_details": [DETAIL]}, False),
    "summary": ({"reasoning_details": [{"type": "reasoning.summary", "summary": "secret"}]}, True),
    "signed": ({"reasoning_content": "secret", "thinking_blocks": [SIGNED]}, True),
    "parts": ({"content": [THOUGHT]}, False),
    "tags": ({"content": "<think>secret</think>"}, False),
    "field and tags": ({"reasoning_content": "secret", "content": "<think>secret</think>"}, False),
}


def script_for(fields, stream):
    if stream:
        opening = chunk({"role": "assistant", **fields})
        return Script([opening, chunk({"content": "Answer"}), chunk({}, "stop"), DONE])
    content = fields.get("content", "")
    content += [{"type": "text", "text": "Answer"}] if isinstance(content, list) else "Answer"
    return Script.json(completion(fields | {"content": content}))


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
@pytest.mark.parametrize("form", FORMS)
async def test_reasoning_is_read_once_kept_and_can_be_withheld(start, upstream, form, stream):
    fields, summary = FORMS[form]
    upstream.answer = script_for(json.loads(json.dumps(fields)), stream)
    models = {name: {"policy": name} for name in ("hide", "copy")}
    policies = {name: [name] for name in models}
    models["m"] = {}
    gateway = await start(plugins=COMMON, record="all", models=models, policies=policies)

    relayed = await gateway.chat(stream=stream)
    assert relayed.raw == b"".join(upstream.answer.pieces)
    (choice,) = (await gateway.record(relayed))["reply"]["choices"]
    assert (choice["reasoning"], choice["text"]) == ("secret", "Answer")
    assert choice.get("summary", False) is summary

    copied = await gateway.chat(model="copy", stream=stream)
    assert (copied.chunks or copied.json) == (relayed.chunks or relayed.json)

    hidden = await gateway.chat(model="hide", stream=stream)
    assert hidden.joined() == "Answer"
    assert b"assistant" in hidden.raw
    assert not any(word in hidden.raw for word in (b"secret", b"think", b"c2ln"))


async def test_gemini_thought_is_a_summary(gateway, upstream):
    thought = {"content": "plan", "extra_content": {"google": {"thought": True}}}
    upstream.answer = Script([chunk(thought), chunk({"content": "Answer"}, "stop")])
    (choice,) = (await gateway.record(await gateway.chat(stream=True)))["reply"]["choices"]
    assert (choice["reasoning"], choice["text"], choice["summary"]) == ("plan", "Answer", True)


@pytest.mark.parametrize(
    ("mode", "text"), [("auto", "<think>a<b</think>x<y"), ("open_tags", "a<b</think>x<y")]
)
async def test_tag_split_across_chunks_is_not_leaked(start, upstream, mode, text):
    gateway = await start(["hide"], plugins=COMMON, models={"m": {"reasoning": mode}})
    for pieces in every_split(text):
        upstream.answer = Script.saying({"stream": True}, pieces)
        assert (await gateway.chat(stream=True)).joined() == "x<y"


async def test_logprobs_do_not_spell_out_withheld_reasoning(start, upstream):
    body = json.loads(completion({"content": "<think>secret</think>Answer"}))
    body["choices"][0]["logprobs"] = {"content": [{"token": "secret"}]}
    upstream.answer = Script.json(body)
    answered = await (await start(["hide"], plugins=COMMON)).chat()
    assert answered.joined() == "Answer"
    assert b"secret" not in answered.raw
