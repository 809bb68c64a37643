import asyncio
import contextlib

import pytest

from cotgate.testing import Script, chunk
from tests.plugins.edit.servers import (
    ANSWER,
    EDITED,
    ORIGINAL,
    QUESTION,
    REST,
    START,
    Server,
    last_prompt,
    results,
)

both_ways = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
REPROMPT = {"edit": {"strategy": "reprompt"}}


@both_ways
@pytest.mark.parametrize("prefill", ["echoes", "raw"])
async def test_continued_answer_is_the_edit_and_the_rest_once(
    start, upstream, revise, prefill, stream
):
    upstream.answer = Server(prefill)
    answered = await revise(await start(["edit"]), stream=stream)
    assert answered.joined() == START + REST
    assert [message["content"].strip() for message in last_prompt(upstream)] == [
        QUESTION,
        START.strip(),
    ]
    assert (results(answered)["strategy"], results(answered)["outcome"]) == ("continue", "kept")


@pytest.mark.parametrize("prefill", ["echoes", "raw", "parsed"])
async def test_thinking_resumes_inside_the_trace_at_every_chunk_size(
    start, upstream, revise, prefill
):
    gateway = await start(["edit"])
    for size in range(12):
        upstream.answer = Server(prefill, thinks=True, size=size)
        answered = await revise(gateway, stream=bool(size))
        shown = answered.joined("reasoning_content"), answered.joined()
        in_tags = "", f"<think>{START}{REST}</think>{ANSWER}"
        assert shown == (in_tags if prefill == "raw" else (START + REST, ANSWER))
        (choice,) = (await gateway.record(answered))["reply"]["choices"]
        assert (choice["reasoning"], choice["text"]) == (START + REST, ANSWER)


@both_ways
@pytest.mark.parametrize("prefill", ["echoes", "raw"])
async def test_edit_after_the_trace_keeps_the_trace_closed(
    start, upstream, revise, prefill, stream
):
    upstream.answer = Server(prefill, thinks=True)
    edit = {"original": f"<think>Hm.</think>{ORIGINAL}", "edited": f"<think>Hm.</think>{EDITED}"}
    answered = await revise(await start(["edit"]), edit, stream=stream)
    assert answered.joined("reasoning_content").strip() == "Hm."
    assert answered.joined() == START + REST


async def test_continuation_that_begins_like_the_prefill_loses_nothing(start, upstream, revise):
    gateway = await start(["edit"])
    for rest in ("Okay, so 13.", "Okay,"):
        upstream.answer = Server("raw", rest=rest, size=2)
        assert (await revise(gateway, stream=True)).joined() == START + rest


@pytest.mark.parametrize(
    ("server", "edit", "fields", "why"),
    [
        (Server("refuses"), {}, {}, "prefill_unsupported"),
        (Server("closes", thinks=True), {}, {}, "prefill_unsupported"),
        (Server(), {}, {"response_format": {"type": "json_object"}}, "response_format"),
        (Server(), {"edited": ORIGINAL.rpartition("\n")[0]}, {}, "deletion"),
    ],
)
async def test_what_cannot_be_continued_is_reprompted(
    start, upstream, revise, server, edit, fields, why
):
    upstream.answer = server
    answered = await revise(await start(["edit"]), edit, **fields)
    assert (results(answered)["strategy"], results(answered)["fallback"]) == ("reprompt", why)
    assert [message["role"] for message in last_prompt(upstream)] == ["user"]


async def test_result_made_false_by_the_edit_is_left_to_the_model(start, upstream, revise):
    upstream.answer = Server(rest=" 15 apples.")
    edit = {"original": "So 3 + 5 = 8 apples. Done.", "edited": "So 3 * 5 = 8 apples. Done."}
    assert (await revise(await start(["edit"]), edit)).joined() == "So 3 * 5 = 15 apples."


async def test_reprompt_keeps_the_request_but_not_the_failed_attempt(start, upstream, revise):
    upstream.answer = Server()
    image = {"type": "image_url", "image_url": {"url": "data:,x"}}
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [image, {"type": "text", "text": QUESTION}]},
        {"role": "assistant", "content": ORIGINAL},
    ]
    answered = await revise(await start([REPROMPT]), messages=messages, top_k=3)
    system, user = last_prompt(upstream)
    assert (system, user["content"][:2]) == (messages[0], messages[1]["content"])
    assert "**There are 3 * 5 = 15 apples.**" in user["content"][2]["text"]
    assert "16" not in str(user)
    assert (upstream.requests[-1].body["top_k"], answered.joined()) == (3, REST)
    assert "cotgate" not in upstream.requests[-1].body


@pytest.mark.parametrize(
    ("distilled", "verdict"),
    [
        ("Multiply to get fifteen.", "lost_edit"),
        ("", "lost_edit"),
        ("There are 3 * 5 = 15 apples. So 13.", "added_numbers"),
        ("Well now, as it happens, I would say this. There are 3 * 5 = 15 apples.", "not_shorter"),
        (Script.json({"error": {"message": "No."}}, 400), "failed"),
    ],
)
async def test_reprompter_that_spoils_the_edit_is_not_used(
    start, upstream, revise, distilled, verdict
):
    upstream.answer = Server(distilled=distilled)
    answered = await revise(await start([REPROMPT]))
    assert results(answered)["reprompter"] == verdict
    assert "so far:\nThere are **3 * 5 = 15** apples.\n\n" in last_prompt(upstream)[0]["content"]


async def test_reprompter_on_another_model_is_booked_to_the_revision(start, upstream, revise):
    upstream.answer = Server()
    gateway = await start([{"edit": {"strategy": "reprompt", "reprompter": "small"}}])
    record = await gateway.record(await revise(gateway))
    assert [request.body["model"] for request in upstream.requests[-2:]] == ["small", "m"]
    (finding,) = record["findings"]
    tokens = finding["detail"]["tokens"]
    assert (finding["check"], finding["label"], finding["calls"]) == ("edit", "kept", 1)
    assert tokens == {"reply": record["usage"], "reprompter": finding["usage"]}
    assert finding["usage"]["input_tokens"] > 0
    assert [(c["old"], c["new"]) for c in finding["detail"]["diff"]] == [("16", "15")]


async def test_going_back_to_the_old_value_is_recorded(start, upstream, revise):
    upstream.answer = Server(rest="No, it is 16. So 14 are good.")
    gateway = await start(["edit"])
    assert results(await revise(gateway))["outcome"] == "reverted"
    listed = await gateway.send("GET", "/cotgate/exchanges?check=edit&label=reverted")
    assert len(listed.json["data"]) == 1


@pytest.mark.parametrize("strategy", ["continue", "reprompt"])
async def test_preview_is_the_request_that_is_then_sent(start, upstream, revise, strategy):
    upstream.answer = Server()
    gateway = await start([{"edit": {"strategy": strategy}}])
    body = {"model": "m", "messages": [{"role": "user", "content": QUESTION}]}
    edit = {"original": ORIGINAL, "edited": EDITED}
    flat, nested = [
        (await gateway.send("POST", "/cotgate/edit/preview", body | options)).json
        for options in (edit, {"cotgate": {"edit": edit}})
    ]
    assert flat["diff"] == [{"old": "16", "new": "15", "old_start": 35, "start": 35}]
    assert not any(request.body == flat["request"] for request in upstream.requests)
    upstream.answer = Server(distilled="Count them. There are 3 * 5 = 15 apples.")
    await revise(gateway)
    assert upstream.requests[-1].body == flat["request"] == nested["request"]


async def test_upstream_error_keeps_its_status(start, upstream, revise):
    upstream.answer = Script.json({"error": {"message": "No such key."}}, 401)
    gateway = await start(["edit"])
    answered = await revise(gateway, stream=True)
    assert (answered.status, answered.json["error"]["message"]) == (401, "No such key.")
    assert (await gateway.record(answered))["findings"][0]["status"] == "failed"


async def test_client_that_leaves_stops_the_reprompter(start, upstream, revise):
    reached = asyncio.Event()

    def stall(body):
        if "Shorten" not in str(body):
            return "43"
        reached.set()
        return Script([chunk({"content": "Th"}), 60.0])

    upstream.answer = stall
    sending = asyncio.create_task(revise(await start([REPROMPT])))
    await reached.wait()
    sending.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await sending
    await asyncio.wait_for(upstream.requests[-1].left.wait(), 10)
    assert "Shorten" in str(upstream.requests[-1].body)


@pytest.mark.parametrize(
    ("original", "edited", "distilled"),
    [
        ("Well, so y = x**2.", "Well, so y = x**3.", "Well, so y = x3."),
        ("Add 1. Halve 2.", "Add 3. Halve 4.", "Halve 4. Add 3."),
    ],
)
async def test_reprompter_may_not_alter_or_reorder_edits(
    start, upstream, revise, original, edited, distilled
):
    upstream.answer = Server(distilled=distilled)
    edit = {"original": f"We begin. {original}", "edited": f"We begin. {edited}"}
    answered = await revise(await start([REPROMPT]), edit)
    assert results(answered)["reprompter"] == "lost_edit"


async def test_every_revision_pays_for_its_own_reprompter(start, upstream, revise):
    upstream.answer = Server()
    gateway = await start([REPROMPT])
    for _ in range(2):
        assert (await gateway.record(await revise(gateway)))["findings"][0]["calls"] == 1


async def test_reprompter_is_not_asked_to_shorten_the_correction_alone(start, upstream, revise):
    upstream.answer = Server()
    edit = {"original": "It is 16. So 14.", "edited": "It is 15. So 14."}
    answered = await revise(await start([REPROMPT]), edit)
    assert (results(answered)["reprompter"], len(upstream.requests)) == (None, 1)
