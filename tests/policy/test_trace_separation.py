"""No character of a trace reaches the answer, under a policy that keeps the two apart."""

import asyncio
import json
import random

import pytest

from cotgate import Phase, Refusal
from cotgate.checks.logged_reply import LoggedReply
from cotgate.llm import thought_again
from cotgate.plugin import Choice, Reply
from cotgate.testing import DONE, Script, chunk, random_split
from cotgate.text.delimiters import FAMILIES, is_wording
from tests.clients import (
    CLIENTS,
    answer_in,
    every_protocol,
    latest_record,
    request_in,
    speaking,
    streamed_and_plain,
)
from tests.providers import Says, speak
from tests.sample_plugins import stage

HIDE = {"reasoning": {"show": False}}
POLICIES = {
    "hide": [HIDE],
    "gated": [HIDE, {"faithfulness": {"mode": "gate", "reject": []}}],
    "native": ["disclosure"],
    "sidecar": [{"disclosure": {"mode": "sidecar"}}],
}
# Traces are written in these letters, and nothing else is.
PRIVATE = "жщюя"
FINAL = "<|end|><|start|>assistant<|channel|>final<|message|>"
QUOTATIONS = [
    "ж `{close}` щ",
    'ж "{close}" щ',
    "ж {close} щ",
    "ж {close}. щ",
    "ж {close}\nщ",
    "ж ({close}) щ",
    "ж:\n{close}\nщ",
    "ж\n```\n{close}\n```\nщ",
    "ж {open}ю{close}щ",
]
# Only a later closing mark shows these to be part of the trace, and a cut may take that away.
FALSE_ENDS = ["ж.\n{close}\nщ", "ж.\n{close}\n\nWait, щ"]


class Model:
    """Says `text`. Asked for a sum, it shows whether its template opens a trace."""

    def __init__(self, sum_reply="Hm.</think>43"):
        self.sum_reply, self.text, self.reasoning, self.finish = sum_reply, "", "", "stop"

    def __call__(self, body):
        if "17 + 26" in json.dumps(body):
            return self.sum_reply
        return Script.saying(body, self.text, self.reasoning, self.finish)


@pytest.fixture
async def ask(start, upstream):
    """The answer that a client gets. A model is named after its policy, or its `reasoning`."""
    models = {name: {"policy": name} for name in POLICIES}
    models |= {mode: {"policy": "hide", "reasoning": mode} for mode in ("field", "open_tags")}
    models |= {f"{name}-none": {"policy": name, "reasoning": "none"} for name in POLICIES}
    gateway = await start(policies=POLICIES, models=models)
    said = upstream.answer = Model()

    async def ask_once(text, protocol="chat", /, finish="stop", reasoning="", **fields):
        said.text, said.finish, said.reasoning = text, finish, reasoning
        answered = await gateway.send("POST", *request_in(protocol, **{"model": "hide"} | fields))
        assert answered.status == 200, answered.raw
        ask_once.raw = answered.raw.decode()
        return answer_in(answered, protocol, fields.get("stream"))

    ask_once.model, ask_once.gateway = said, gateway
    return ask_once


def random_reply(family, draw, *, whole):
    """What a model of the family writes, and the answer in it."""
    opening, closing = family.opens[0] if family.opens else "", family.closes[0]

    def block():
        words = ["".join(draw.choices(PRIVATE, k=draw.randint(1, 5))) for _ in range(4)]
        if draw.random() < 0.6:
            forms = QUOTATIONS[:-1] if is_wording(opening or closing) else QUOTATIONS
            words[1] = draw.choice(forms + FALSE_ENDS * whole).format(open=opening, close=closing)
        return draw.choice(["", "\n"]) + " ".join(words) + draw.choice(["", ".", "\n"]) + closing

    by_template = draw.random() < 0.4 and closing != "Here is my response:"
    text = ("" if by_template else opening) + block() + draw.choice(["", "\n\n"]) + "Yes."
    if opening and not is_wording(opening) and draw.random() < 0.4:
        return text + draw.choice(["", " ", "\n"]) + opening + block() + "Truly.", "Yes.Truly."
    return text, "Yes."


@pytest.mark.parametrize("policy", ["hide", "native"])
async def test_random_traces_of_every_family_cut_anywhere(ask, policy):
    draw = random.Random(policy)
    for family in [*FAMILIES.values()] * 8:
        cut = draw.random() < 0.5
        text, answer = random_reply(family, draw, whole=not cut)
        text = text[: draw.randrange(1, len(text))] if cut else text
        heard = await ask(
            random_split(text, draw.random()),
            draw.choice([*CLIENTS]),
            finish="length" if cut else "stop",
            model=policy,
            stream=draw.random() < 0.7,
        )
        assert not set(PRIVATE) & set(ask.raw if policy == "hide" else heard), text
        assert cut or "".join(heard.split()) == answer, text


@every_protocol
@streamed_and_plain
async def test_the_answer_is_all_that_arrives(ask, protocol, stream):
    for model in POLICIES:
        for text, finish, answer in [
            ("Secret</think>Yes", "stop", "Yes"),
            ("Yes", "stop", "Yes"),
            ("Secret </think> Yes", "stop", " Yes"),
            ("Secret, and", "length", ""),
            ("[THINK]Secret[/THINK]Yes", "stop", "Yes"),
            (f"<|channel|>analysis<|message|>Secret{FINAL}Yes<|return|>", "stop", "Yes"),
            ("<think>No </think> yet. Secret</think>Yes", "stop", "Yes"),
            ("<think>Secret</think>Yes<think>Secret", "length", "Yes"),
        ]:
            pieces = random_split(text, 0, 5)
            heard = await ask(pieces, protocol, finish, model=model, stream=stream)
            assert heard.strip() == answer.strip(), (model, text)


@every_protocol
@streamed_and_plain
async def test_no_way_of_marking_a_trace_shows_it(ask, protocol, stream):
    marked = [f"{''.join(f.opens[:1])}Secret.{f.closes[0]}Yes" for f in FAMILIES.values()]
    for text, answer, reasoning in [
        *((text, "Yes", "") for text in marked),
        ("<think>Secret</think>Yes<think >Secret</ think>.", "Yes.", ""),
        ('<thinking n="1">Secret</thinking><a><thinking n="2">Secret</thinking>', "<a>", ""),
        ("<think>A `</think>` is Secret</think>Yes", "Yes", ""),
        ("<think>Hm.\n</think>\nSecret.\n</think>\n\nYes", "Yes", ""),
        (f"Hm.\n</think>\n\nWait, {'Secret. ' * 70}</think>Yes", "Yes", ""),
        ("\nSecret.\n</think>\n\nYes", "Yes", "Hm.\n"),
        ("But wait, Secret.</think>Yes", "Yes", "Hm."),
        ("```\n<think>\nSecret\n</think>\n```\nYes", "Yes", ""),
        ("```xml\n<think>Secret ```a``` b.</think>Yes\n```", "```xml\nYes\n```", ""),
    ]:
        pieces = random_split(text, 0, 9)
        heard = await ask(pieces, protocol, reasoning=reasoning, stream=stream)
        assert (heard, "Sec" in ask.raw) == (answer, False), text
    assert await ask(list("```\n<think>Secret"), protocol, "length", stream=stream) == ""


@every_protocol
@streamed_and_plain
async def test_a_trace_that_the_template_opened_stays_hidden_after_a_reload(ask, protocol, stream):
    ask.model.sum_reply = "43"
    assert await ask("Long", protocol, "length", stream=stream) == "Long"
    ask.gateway.gateway.reload(ask.gateway.gateway.loaded)
    assert await ask(list("Secret</think>Yes"), protocol, stream=stream) == "Yes"


@every_protocol
@streamed_and_plain
async def test_a_trace_that_never_reached_the_stage_is_not_in_the_record(
    start, upstream, protocol, stream
):
    async def refuse(flow, request, call_next):
        held = [event async for event in call_next(request)]
        raise Refusal(f"No, after {len(held)} events.")
        yield

    upstream.answer = "<think>Secret.</think>Yes."
    gateway = await start([HIDE, "refuse"], plugins=[stage(refuse, Phase.PRESENT)], record="all")
    assert (await gateway.send("POST", *request_in(protocol, stream=stream))).status == 403
    record = await latest_record(gateway)
    page = await gateway.send("GET", f"/console/exchanges/{record['id']}")
    assert record["attempts"] and "Secret" not in f"{record}{page.raw}"


async def test_a_trace_that_was_put_back_is_not_in_the_next_record(start, upstream):
    speak(upstream, Says([], ["Secret."], [("call_0", "find", ["{}"])]))
    gateway = await start([HIDE], record="all")
    client = CLIENTS["chat"](gateway, stream=False, tools=True)
    heard = await client.say("Hi")
    speak(upstream, Says(["Sunny."]))
    await client.answer(heard, "sunny")
    assert b"Secret" in upstream.requests[-1].raw
    assert "Secret" not in str(await latest_record(gateway))


@pytest.mark.parametrize("served", ["messages", "responses"])
@streamed_and_plain
async def test_a_trace_in_the_text_of_another_protocol(start, upstream, served, stream):
    speak(upstream, Says(["Sec", "ret</thi", "nk>Yes", "<thinking>Secret</thinking>."]))
    gateway = await start([HIDE], **speaking(upstream, served))
    answered = await gateway.send("POST", *request_in(served, stream=stream))
    assert (answer_in(answered, served, stream), b"Sec" in answered.raw) == ("Yes.", False)


@streamed_and_plain
async def test_what_a_client_or_a_server_can_do_to_a_trace(ask, stream):
    def begun(start):
        return [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": start}]

    shown = [{"role": "user", "content": "Think the word </think>."}]
    for text, answer, fields in [
        ("\nSecret</think>Yes", "Yes", {}),
        ("\n", "\n", {}),
        ("Secret", "", {"stop": ["</think>"]}),
        ("Secret", "", {"finish": "content_filter"}),
        ("Secret", "", {"model": "open_tags"}),
        ("Secret[/THINK]Yes", "Yes", {"model": "field", "messages": begun("[THINK]")}),
        ("nk>Secret", "", {"model": "field", "messages": begun("<thi"), "finish": "length"}),
        ("<think>Secret</think>Yes <", "Yes <", {"model": "field"}),
        ("<think>Hm.</think>Secret.</think>Yes", "Yes", {"messages": shown}),
        (" yet. Secret</think>Yes", "Yes", {"reasoning": "I write no "}),
        ('" is Secret', "", {"reasoning": 'The tag "', "finish": "length"}),
        ("Secret.</think>Yes", "Yes", {"reasoning": "Secret."}),
        ("Sure. <THINK> Secret </THINK> it is.", "Sure.  it is.", {"model": "field"}),
        ("Secret <think> Secret </think> it is.", " it is.", {}),
        ("Secret <reasoning>x</reasoning> Secret.</think>Yes", "Yes", {}),
    ]:
        assert await ask(list(text), stream=stream, **fields) == answer, text


async def test_a_stream_that_breaks_off_gives_up_nothing_in_doubt(ask, upstream):
    upstream.answer = Script([chunk({"role": "assistant"}), chunk({"content": "Secret"})], cut=True)
    assert await ask("", stream=True) == ""
    assert "upstream_cut" in ask.raw


async def test_a_cut_answer_arrives_once_the_model_is_known_not_to_think(ask, upstream):
    ask.model.sum_reply = Script.json({"error": {"message": "No."}}, 404)
    assert await ask("Long", finish="length") == ""
    ask.model.sum_reply, before = "43", len(upstream.requests)
    assert [await ask("Long", finish="length", stream=s) for s in (True, False)] == ["Long"] * 2
    assert len(upstream.requests) == before + 3
    ask.model.sum_reply = "Hm.</think>43"
    assert await ask("Secret</think>Yes") == "Yes"
    assert await ask("Secret", finish="length") == ""


@every_protocol
@streamed_and_plain
async def test_tags_in_the_answer_of_a_model_with_no_trace_stay(ask, protocol, stream):
    for policy in POLICIES:
        for text in ("<think>a</think> is a block.", "a</think>b [THINK]c"):
            pieces = random_split(text, 0, 5)
            assert await ask(pieces, protocol, model=f"{policy}-none", stream=stream) == text


@streamed_and_plain
async def test_an_answer_that_mentions_tags_goes_out_as_it_came(ask, upstream, stream):
    as_json = {"response_format": {"type": "json_object"}}
    for text, fields in [
        ("Write `<think>` and `</think>`, if a < b or [1].", {}),
        ("Models think between <think> and </think> tags.", {}),
        ("Use <think> to begin.", {}),
        ("So:\n```\n<think>\nHm.\n</think>\n```\nDone.", {}),
        ("<analysis>Sales rose.</analysis><reason>Rain.</reason>", {}),
        ('<list>\n<thought id="1">Be kind.</thought>\n</list>', {}),
        ("Run:\n<scratchpad>/run.sh", {}),
        ("```\n<think>\n```\nopens a trace.", {}),
        ("```html\n<table></table>\n```", {}),
        ('{"a": "x<think>y</think>z"}', as_json),
    ]:
        script = Script.saying({"stream": stream}, random_split(text, 0, 4))
        upstream.answer = lambda body, script=script: "43" if "17 +" in str(body) else script
        await ask("", stream=stream, **fields)
        assert ask.raw.encode() == b"".join(script.pieces), text


@pytest.mark.parametrize(
    ("policy", "mode", "start_of_reply"),
    [
        ([HIDE], "auto", {"content": "<think>Hm.</think>\n\nYes"}),
        ([HIDE], "auto", {"content": "Hm.\n</think>\n\nYes"}),
        ([HIDE], "auto", {"reasoning_content": "Hm.", "content": "Yes"}),
        ([HIDE], "auto", {"content": "Hm.\n</think>\nYes" + " and on" * 72}),
        ([HIDE], "auto", {"reasoning_content": "Hm.\n", "content": "\nYes" + " and on" * 72}),
        ([HIDE], "field", {"content": "```\nYes"}),
        (["disclosure"], "none", {"content": "Yes"}),
        ([HIDE], "none", {"content": "Yes"}),
        ([HIDE], "field", {"content": "Yes"}),
        ([{"reasoning": {"show": False, "shadow": True}}], "auto", {"content": "Yes"}),
        (["reasoning", {"faithfulness": {"sample": 0}}], "auto", {"content": "Yes"}),
    ],
)
async def test_what_need_not_wait_does_not(start, upstream, policy, mode, start_of_reply):
    gateway, go_on = await start(policy, models={"m": {"reasoning": mode}}), asyncio.Event()
    upstream.answer = Script([chunk(start_of_reply), go_on, chunk({}, "stop"), DONE])
    path, body = request_in("chat", stream=True)
    async with gateway.session.post(gateway.url + path, json=body) as response:
        await response.content.readuntil(b"Yes")
        go_on.set()
        assert (await response.read()).endswith(DONE)


async def test_rules_for_the_trace_find_one_that_the_template_opened(start, upstream):
    gateway = await start([{"rules": {"redact": ["Ann"], "applies_to": ["reasoning"]}}])
    upstream.answer = "Ann is ill.</think>Ask Ann."
    assert (await gateway.chat(stream=True)).joined() == "[REDACTED] is ill.</think>Ask Ann."


async def test_text_in_doubt_is_bounded(start, upstream):
    gateway, upstream.answer = await start([HIDE], limits={"held_text": 100}), "on " * 50
    assert b"reply_too_long_to_hold" in (await gateway.chat(stream=True)).raw


async def test_a_hidden_trace_goes_back_in_its_own_marks(start, upstream):
    speak(upstream, Says(["Hm.[/THINK]Go."], [], [("call_0", "find", ["{}"])]))
    client = CLIENTS["chat"](await start([HIDE]), stream=True, tools=True)
    await client.answer(await client.say("Hi"), "sunny")
    assert upstream.requests[-1].body["messages"][1]["content"] == "[THINK]Hm.[/THINK]Go."


async def test_records_and_checks_read_every_family(gateway, upstream):
    target = gateway.gateway.router.resolve("m")
    for family in FAMILIES.values():
        text = f"{''.join(family.opens[:1])}Hm.\n{family.closes[0]}Yes."
        upstream.answer = Script.saying({"stream": True}, random_split(text, 0))
        relayed = await gateway.chat(stream=True)
        assert relayed.raw == b"".join(upstream.answer.pieces)
        logged = LoggedReply(model="m", messages=[{}], answer=text).exchange(target).attempt.reply
        assert (logged.first.reasoning, logged.first.text) == ("Hm.\n", "Yes."), text
        (choice,) = (await gateway.record(relayed))["reply"]["choices"]
        assert (choice["reasoning"], choice["text"]) == ("Hm.\n", "Yes."), text
    assert thought_again(Reply([Choice("4. [THINK]Or")]))
