import pytest

from cotgate import CheckSpec, Finding, Phase, Reasoning, StageSpec, hookimpl
from cotgate.testing import Script, chunk
from tests.plugins.edit.servers import (
    EDITED,
    ORIGINAL,
    QUESTION,
    REST,
    START,
    Server,
    last_prompt,
    results,
)

KEYS = [{"name": "ann", "key": "ann-key"}, {"name": "bob", "key": "bob-key"}]
DETECT = [{"edit": {"detect": True}}]
PLAIN = {"strategy": "reprompt", "reprompter": False}


@pytest.fixture(autouse=True)
def _server(upstream):
    upstream.answer = Server()


def id_of(answered):
    return answered.headers["x-cotgate-exchange-id"]


def by_id(answered, **more):
    return {"original": None, "exchange_id": id_of(answered), **more}


def ending_in(content, **fields):
    reply = {"role": "assistant", "content": content, **fields}
    return {"messages": [{"role": "user", "content": QUESTION}, reply]}


class Stages:
    @hookimpl
    def cotgate_stages(self):
        async def hide(flow, request, call_next):
            async for event in call_next(request):
                if not isinstance(event, Reasoning):
                    yield event

        return [StageSpec("hide", Phase.PRESENT, lambda _: hide)]

    @hookimpl
    def cotgate_checks(self):
        async def check(exchange, _client):
            return Finding(label="good" if "13" in exchange.attempt.reply.first.text else "bad")

        return [CheckSpec("sum", lambda _: check, ("good", "bad"))]


@pytest.mark.parametrize("thinks", [False, True])
@pytest.mark.parametrize("way", ["exchange_id", "original", "detect"])
async def test_every_way_in_finds_the_parent(start, upstream, revise, way, thinks):
    upstream.answer = Server(thinks=thinks)
    gateway, saved = await start(DETECT), EDITED.replace("\n", " \r\n")
    first = await gateway.chat(QUESTION)
    if way == "detect":
        message = ending_in("14", reasoning_content=saved) if thinks else ending_in(saved)
        second = await gateway.chat(**message)
    else:
        edit = by_id(first) if way == "exchange_id" else {}
        second = await revise(gateway, edit | {"edited": saved})
    assert (results(second)["parent"], results(second)["round"]) == (id_of(first), 1)
    assert second.joined("reasoning_content" if thinks else "content") == START + REST


async def test_detect_leaves_other_trailing_messages_alone(start, upstream):
    gateway = await start(DETECT)

    async def relayed(fields):
        answered = await gateway.chat(**fields)
        return "cotgate" not in answered.json and last_prompt(upstream) == fields["messages"]

    assert await relayed(ending_in(EDITED)), "nothing is recorded yet"
    await gateway.chat(QUESTION)
    upstream.answer = "Another try."
    await gateway.chat(QUESTION)
    for content in (ORIGINAL, ORIGINAL.replace("\n", "\r\n") + " ", "Another try.", ""):
        assert await relayed(ending_in(content))
    assert not await relayed(ending_in(EDITED))


async def test_detect_takes_the_start_of_a_broken_stream_for_no_edit(start, upstream):
    gateway = await start(DETECT)
    upstream.answer = Script([chunk({"content": ORIGINAL})])
    await gateway.chat(QUESTION, stream=True)
    upstream.answer = Server()
    assert "cotgate" not in (await gateway.chat(**ending_in(ORIGINAL[:30]))).json


async def test_without_detect_a_trailing_message_is_a_prefill(start, upstream):
    gateway = await start(["edit"])
    await gateway.chat(QUESTION)
    await gateway.chat(**ending_in(EDITED))
    assert last_prompt(upstream) == ending_in(EDITED)["messages"]


@pytest.mark.parametrize("strategy", ["continue", "reprompt"])
async def test_later_rounds_keep_the_earlier_corrections(start, upstream, revise, strategy):
    gateway = await start([{"edit": PLAIN}])
    upstream.answer = Server(rest="We add the rotten ones. It is 17.")
    answered = await revise(gateway)
    upstream.answer = Server(rest="Then we halve it. It is 6.")
    answered = await revise(gateway, by_id(answered, edited="We drop the rotten ones."))
    third = {"original": answered.joined(), "edited": "Then we stop.", "strategy": strategy}
    answered = await revise(gateway, third)
    assert results(answered)["round"] == 3
    for correction in ("3 * 5 = 15 apples", "We drop the rotten ones", "stop"):
        assert correction in str(last_prompt(upstream))


async def test_correction_that_is_corrected_again_is_dropped(start, upstream, revise):
    gateway = await start(["edit"])
    first = await revise(gateway)
    await revise(gateway, by_id(first, edited=first.joined().replace("5 = 15", "6 = 18"), **PLAIN))
    assert "15" not in str(last_prompt(upstream))


@pytest.mark.parametrize(
    ("edit", "status", "code"),
    [
        ({"edited": ORIGINAL}, 400, "edit_unchanged"),
        ({"edited": ORIGINAL.replace("\n", "  \r\n")}, 400, "edit_unchanged"),
        ({"edited": " \r\n"}, 400, "edit_empty"),
        ({"original": ""}, 400, "edit_empty"),
        ({"edited": "x" * 500_001}, 413, "edit_too_long"),
        ({"edited": 3}, 400, "invalid_request"),
        ({"original": None}, 400, "invalid_request"),
        ({"exchange_id": "ex_1"}, 400, "invalid_request"),
        ({"reprompter": "costly"}, 400, "invalid_request"),
        ({"orignal": "x"}, 400, "invalid_request"),
        ({"original": None, "exchange_id": "ex_\ud83d\0"}, 404, "exchange_not_found"),
    ],
)
async def test_bad_edit_is_refused_before_any_call(start, upstream, revise, edit, status, code):
    answered = await revise(await start(["edit"]), edit, stream=True)
    assert (answered.status, answered.json["error"]["code"], upstream.requests) == (
        status,
        code,
        [],
    )


async def test_policy_without_the_stage_says_so(gateway, revise):
    assert (await revise(gateway)).json["error"]["code"] == "stage_not_in_policy"


async def test_exchange_whose_text_was_not_recorded(start, revise):
    gateway = await start(
        policies={"default": ["edit"], "bare": []}, models={"bare": {"policy": "bare"}}
    )
    answered = await revise(gateway, by_id(await gateway.chat(QUESTION, model="bare")))
    assert (answered.status, answered.json["error"]["code"]) == (409, "text_not_recorded")


@pytest.mark.parametrize(
    "config", [{"keys": KEYS}, {"admin_key": "root"}], ids=["ours", "passed on"]
)
async def test_no_one_reaches_the_exchange_of_another_key(start, revise, config):
    gateway = await start(DETECT, **config)
    first = await gateway.chat(QUESTION, key="ann-key")
    body = {"model": "m", "exchange_id": id_of(first), "edited": EDITED}
    for refused in (
        await revise(gateway, by_id(first), key="bob-key"),
        await gateway.send("POST", "/cotgate/edit/preview", body, authorization="Bearer bob-key"),
    ):
        assert (refused.status, refused.json["error"]["code"]) == (403, "exchange_not_yours")
    assert "cotgate" not in (await gateway.chat(key="bob-key", **ending_in(EDITED))).json
    assert results(await revise(gateway, by_id(first), key="ann-key"))["parent"] == id_of(first)


async def test_hidden_reasoning_stays_hidden(start, upstream, revise):
    upstream.answer = Server(thinks=True)
    gateway = await start(["hide", "edit"], plugins=[Stages()], keys=KEYS)
    first = await gateway.chat(QUESTION, key="ann-key")
    second = await revise(gateway, by_id(first, edited="13", **PLAIN), key="ann-key")
    assert (second.joined(), second.joined("reasoning_content")) == ("13", "")
    assert "apples." not in str(last_prompt(upstream))
    body = {"model": "m", "exchange_id": id_of(first), "edited": "13"}
    shown = await gateway.send(
        "POST", "/cotgate/edit/preview", body, authorization="Bearer ann-key"
    )
    assert shown.json["error"]["code"] == "route_not_allowed"


async def test_revised_reply_passes_the_gate_like_any_other(start, upstream, revise):
    gateway = await start([{"sum": {"mode": "gate", "reject": "bad"}}, "edit"], plugins=[Stages()])
    assert (await revise(gateway, stream=True)).joined() == START + REST
    upstream.answer = Server(rest="So 12.")
    refused = await revise(gateway, stream=True)
    assert (refused.status, b"apples" in refused.raw) == (403, False)


async def test_edit_in_both_policies_is_applied_once(start, revise):
    gateway = await start(
        policies={"outer": ["edit"], "inner": ["edit"]},
        models={"m": {"policy": "inner"}},
        keys=[KEYS[0] | {"policy": "outer"}],
    )
    assert (await revise(gateway, key="ann-key")).joined() == START + REST


async def test_edit_of_a_short_answer_is_not_taken_for_one_of_the_trace(start, upstream, revise):
    upstream.answer = Server(thinks=True)
    gateway = await start([{"edit": PLAIN}])
    revised = await revise(gateway, by_id(await gateway.chat(QUESTION), edited="13"))
    assert (await gateway.record(revised))["findings"][0]["detail"]["original"] == "14"


async def test_continuing_twice_or_prefilling_again_is_no_edit(start, upstream):
    gateway = await start(DETECT)
    upstream.answer = " More."
    for start_of_reply in ("{", "["):
        assert "cotgate" not in (await gateway.chat(**ending_in(start_of_reply))).json
    text = (await gateway.chat(QUESTION)).joined()
    for _ in range(3):
        upstream.answer = f" And {len(text)} more."
        answered = await gateway.chat(**ending_in(text))
        assert "cotgate" not in answered.json
        text += answered.joined()


async def test_replaced_correction_is_not_found_inside_its_replacement(start, upstream, revise):
    gateway = await start(["edit"])
    upstream.answer = Server(rest="\nDone.")
    answered = await revise(gateway, {"original": "Go.\nSet y to 0", "edited": "Go.\nSet y to 1"})
    answered = await revise(gateway, by_id(answered, edited="Go.\nSet y to 12\nDone."))
    (finding,) = (await gateway.record(answered))["findings"]
    assert finding["detail"]["corrections"] == ["Set y to 12"]
