import asyncio

import pytest

from cotgate import Exchange, Finding, Request, Text, whole_turn
from cotgate.plugin import Attempt, Choice, Reply
from cotgate.testing import Script, completion, running_gateway
from tests.plugins.edit.servers import ANSWER, QUESTION, REST, START, Server
from tests.sample_plugins import check, hide, stage

ASKED = {"role": "user", "content": QUESTION}
BEGUN = {"role": "assistant", "content": "There are"}
SAMPLED = {"reads": {"sample": 1}}


@pytest.fixture
def turns():
    return []


@pytest.fixture
def reader(turns):
    """A check that keeps each turn, and finds fault with the answer 99."""

    async def reads(exchange, client):
        turns.append(whole_turn(exchange))
        return Finding(label="wrong" if "99" in turns[-1][1].text else "fine")

    return check(reads, ("fine", "wrong"))


@pytest.mark.parametrize(
    ("messages", "readable"), [([ASKED], True), ([], False), ([ASKED, BEGUN], False)]
)
def test_ordinary_turn_is_the_attempt_unless_the_client_began_it(messages, readable):
    body, choice = {"model": "m", "messages": messages}, Choice("13")
    attempt = Attempt("m", "default", "auto", Request(body), Reply([choice]))
    exchange = Exchange(Request({}), attempts=[attempt])
    assert whole_turn(exchange) == ((body, choice) if readable else None)


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
@pytest.mark.parametrize(
    ("prefill", "thinks"),
    [("echoes", False), ("raw", False), ("echoes", True), ("raw", True), ("parsed", True)],
)
async def test_revision_is_read_whole_whatever_outer_stages_do(
    start, upstream, revise, reader, turns, prefill, thinks, stream
):
    async def blank(flow, request, call_next):
        async for event in call_next(request):
            yield event.replace(text="x") if isinstance(event, Text) else event

    upstream.answer = Server(prefill, thinks=thinks)
    plugins = [reader, stage(hide), stage(blank)]
    gateway = await start(["hide", "blank", "edit", SAMPLED], plugins=plugins)
    await gateway.record(await revise(gateway, stream=stream))
    whole = (ANSWER, START + REST) if thinks else (START + REST, "")
    body = {"model": "m", "messages": [ASKED], "stream": stream}
    assert turns == [(body, Choice(*whole, finish_reason="stop"))]


async def test_gate_reads_each_choice_of_each_try(start, upstream, revise, reader, turns):
    rests = iter([("So 13.", "So 99."), ("Hence 13.", "Thus 13.")])
    call = {"id": "1", "type": "function", "function": {"name": "keep", "arguments": "{}"}}

    def answer(body):
        if "n" not in body or not body.get("continue_final_message"):
            return Server("raw")(body)
        messages = [{"content": rest, "tool_calls": [call]} for rest in next(rests)]
        choices = [
            {"index": index, "message": message, "finish_reason": "tool_calls"}
            for index, message in enumerate(messages)
        ]
        return Script.json(completion({}, choices=choices))

    upstream.answer = answer
    gate = {"reads": {"mode": "gate", "sample": 1, "reject": ["wrong"], "retries": 1}}
    assert (await revise(await start(["edit", gate], plugins=[reader]), n=2)).status == 200
    endings = ["So 13.", "So 99.", "Hence 13.", "Thus 13."]
    assert [choice.text for _, choice in turns] == [START + ending for ending in endings]
    assert {(c.tool_calls[0].name, c.finish_reason) for _, c in turns} == {("keep", "tool_calls")}


async def test_revision_is_read_whole_after_a_restart(
    start, upstream, revise, reader, turns, tmp_path
):
    async def reads(exchange, client):
        await asyncio.Event().wait()

    upstream.answer, policy = Server("raw", thinks=True), ["edit", SAMPLED]
    store = f"sqlite:///{tmp_path}/records.db"
    async with running_gateway(upstream.url, policy, plugins=[check(reads)], store=store) as first:
        answered = await revise(first)
    await (await start(policy, plugins=[reader], store=store)).record(answered)
    whole = Choice(ANSWER, START + REST, finish_reason="stop")
    assert turns == [({"model": "m", "messages": [ASKED]}, whole)]


async def test_redaction_covers_the_joined_reply(start, upstream, revise, reader, turns):
    upstream.answer = Server("raw", thinks=True, rest="So ask XK-4471902.")
    policy = [{"rules": {"redact": ["XK-4471902"]}}, "edit", SAMPLED]
    gateway = await start(policy, plugins=[reader])
    record = await gateway.record(await revise(gateway))
    (stored,) = record["attempts"][0]["joined"]["choices"]
    assert stored["reasoning"].startswith(f"{START}So ask ")
    assert stored["reasoning"] == turns[0][1].reasoning
    assert "4471902" not in str(record)
