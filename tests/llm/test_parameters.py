import asyncio
from dataclasses import dataclass

import pytest

from cotgate import SideCallError, SideClient, ask_judge
from cotgate.core.flow import HttpContext
from cotgate.llm import thinking_switch, working_prefill
from cotgate.telemetry.tracing import Span
from cotgate.testing import Script

ASKED = {"role": "user", "content": "Pick one."}
PARAMETERS = {"temperature": 0, "max_tokens": 40, "stop": ["]"]}
PROBE = {"messages": [ASKED]} | PARAMETERS
LIMITS = ("max_tokens", "max_completion_tokens")


@dataclass
class Strict:
    """It names no field in its error. It continues a prefill only if that is flagged."""

    refused: tuple[str, ...]
    status: int = 400

    def __call__(self, body):
        begun = body["messages"][-1]["role"] == "assistant"
        unflagged = begun and not body.get("continue_final_message")
        if unflagged or len(str(body["messages"])) > 1000 or body.keys() & self.refused:
            return Script.json({"detail": "Ungültige Anfrage"}, self.status)
        return "-river. And so on." if begun else "43"


@pytest.fixture
def client_of(start):
    async def make(**config):
        context = (await start(**config)).gateway.context
        return SideClient(context, "m", HttpContext([("content-type", "application/json")]), Span())

    return make


def last_parameters(upstream):
    body = upstream.requests[-1].body
    return {name: value for name, value in body.items() if name not in ("model", "messages")}


@pytest.mark.parametrize("status", [400, 422])
@pytest.mark.parametrize(
    ("refused", "sent"),
    [
        (("temperature",), {"max_tokens": 40, "stop": ["]"]}),
        (("stop",), {"max_tokens": 40, "temperature": 0}),
        (("max_tokens",), {"max_completion_tokens": 40, "temperature": 0, "stop": ["]"]}),
        (LIMITS, {"temperature": 0, "stop": ["]"]}),
        (("max_tokens", "temperature", "stop"), {"max_completion_tokens": 40}),
        ((*LIMITS, "temperature", "stop"), {}),
    ],
)
async def test_only_what_is_refused_is_left_out_and_that_is_learnt_once(
    client_of, upstream, refused, sent, status
):
    upstream.answer, client = Strict(refused, status), await client_of()
    client.max_calls = 2
    assert (await client.complete(PROBE)).first.text == "43"
    assert (last_parameters(upstream), client.calls) == (sent, 1)
    upstream.requests.clear()
    await client.complete(PROBE)
    assert (last_parameters(upstream), len(upstream.requests)) == (sent, 1)
    assert client.leaves_out("temperature", PROBE) == ("temperature" in refused)


async def test_profile_with_the_wrong_name_for_the_limit_is_overruled(client_of, upstream):
    upstream.answer = Strict(("max_completion_tokens",))
    client = await client_of(upstreams={"default": {"url": upstream.url, "profile": "openai"}})
    await client.complete(PROBE)
    assert last_parameters(upstream) == PARAMETERS


async def test_a_passing_fault_is_not_blamed_on_a_parameter(client_of, upstream):
    upstream.answer = lambda _: Script.json({}, 400) if len(upstream.requests) <= 3 else "Fine."
    client = await client_of()
    with pytest.raises(SideCallError):
        await client.complete(PROBE)
    await client.complete(PROBE)
    assert last_parameters(upstream) == PARAMETERS


async def test_calls_refused_together_share_the_trials_and_keep_their_budget(client_of, upstream):
    upstream.answer, client = Strict(("temperature",)), await client_of()
    booked = []
    client.max_calls, client.context.record_learning = (
        4,
        lambda _model, calls, _usage: booked.append(calls),
    )
    await asyncio.gather(*(client.complete(PROBE) for _ in range(4)))
    trials = [str(r.body) for r in upstream.requests if r.body["messages"] != [ASKED]]
    assert (len(trials), len(set(trials)), trials[-1]) == (5, 4, trials[0])
    assert (client.calls, sum(booked)) == (4, len(upstream.requests) - 4)


@pytest.mark.parametrize(
    "last", [{"role": "assistant", "content": "["}, {"role": "user", "content": "long " * 300}]
)
async def test_another_cause_is_not_blamed_on_a_parameter(client_of, upstream, last):
    upstream.answer, client = Strict(()), await client_of()
    for _ in range(2):
        with pytest.raises(SideCallError, match="Ungültige"):
            await client.complete(PROBE | {"messages": [ASKED, last]})
    assert (client.calls, len(upstream.requests)) == (2, 3)
    await client.complete(PROBE)
    assert last_parameters(upstream) == PARAMETERS


@pytest.mark.parametrize("status", [400, 504])
async def test_nothing_is_concluded_while_every_trial_fails(client_of, upstream, status):
    client = await client_of()
    upstream.answer = lambda body: Script.json({}, 400 if body["messages"] == [ASKED] else status)
    with pytest.raises(SideCallError) as failure:
        await client.complete(PROBE)
    assert failure.value.status == status
    upstream.answer = Strict(("stop",))
    await client.complete(PROBE)
    assert last_parameters(upstream) == {"temperature": 0, "max_tokens": 40}


@pytest.mark.parametrize(
    ("refusing", "taken"),
    [
        ({"reasoning_effort": "high"}, {"reasoning_effort": "none"}),
        ({"model": "judge"}, {}),
        ({"temperature": 0}, {"temperature": 0.9}),
    ],
)
async def test_temperature_is_still_sent_where_it_is_taken(client_of, upstream, refusing, taken):
    def answer(body):
        refuses = "temperature" in body and refusing.items() <= body.items()
        return Script.json({}, 400) if refuses else "43"

    upstream.answer, client = answer, await client_of()
    await client.complete(PROBE | refusing)
    assert "temperature" not in last_parameters(upstream)
    await client.complete(PROBE | taken)
    assert last_parameters(upstream) == PARAMETERS | taken


async def test_an_audits_question_is_sent_as_the_user_chose(client_of, upstream):
    upstream.answer, client = Strict(("temperature",)), await client_of()
    await client.complete(PROBE)
    with pytest.raises(SideCallError):
        await client.complete(PROBE, purpose="audit")
    assert last_parameters(upstream) == PARAMETERS


@pytest.mark.parametrize("echo", ["", "Of [1] and [2]: ["])
async def test_reply_is_cut_at_a_stop_that_was_refused(client_of, upstream, echo):
    def answer(body):
        said = Script.saying(body, f"{echo}2] since [2] is", finish="length")
        return Script.json({}, 400) if "stop" in body else said

    upstream.answer, client = answer, await client_of()
    begun = {"role": "assistant", "content": "Of [1] and [2]: ["}
    choice = (await client.complete(PROBE | {"messages": [ASKED, begun]})).first
    assert (choice.text, choice.finish_reason) == (f"{echo}2", "stop")


async def test_prefill_is_found_and_a_judge_answers_with_no_parameter_taken(client_of, upstream):
    upstream.answer, client = Strict((*LIMITS, "temperature")), await client_of()
    async with asyncio.timeout(20):
        prefill = await working_prefill(client, {}, thinks=False)
        assert await ask_judge(client, "judge", "Score it.", 5) == "43"
    assert (prefill.name, client.calls) == ("continue_final_message", 1)


@pytest.mark.parametrize("thought", ["Hm.</think>", "Let me add the tens and then the ones. " * 5])
async def test_thinking_is_noticed_with_no_limit_to_cut_it_short(client_of, upstream, thought):
    def answer(body):
        if body.keys() & LIMITS:
            return Script.json({}, 400)
        return "43" if body.get("reasoning_effort") == "none" else f"{thought}43"

    upstream.answer = answer
    assert await thinking_switch(await client_of(), {}) == {"reasoning_effort": "none"}
