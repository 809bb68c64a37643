import asyncio
import json

import openai
import pytest

from cotgate.testing import DONE, Script, chunk, every_split, random_split
from cotgate_plugins.disclosure.interleaved import Interleaver

REPLY = (
    "<think>Secret: 3 * 5 = 15.</think>\n"
    "<speak>There are 15 apples. Of those 13 are good.</speak>\n"
    "<think>Secret: 15 - 2 = 13.</think><speak>The answer is 13.</speak>"
)
PUBLIC = "There are 15 apples. Of those 13 are good.\n\nThe answer is 13."
PRIVATE = "Secret: 3 * 5 = 15.\nSecret: 15 - 2 = 13."
UNEARNED = "<think>2 + 2 = 4.</think><speak>It is 4. Add 99. Let me see.<speak> So 4 it is."
NUMBERS = [{"disclosure": {"gates": "numbers"}}]
POSITIONS = ("first_content", "longest_silence", "ari", "abo", "airw", "held", "sentences")


def result(reply):
    return (reply.chunks[-1] if reply.chunks else reply.json)["cotgate"]["disclosure"]


def frames(*pieces, finish="stop"):
    made = [chunk({"content": piece}) if isinstance(piece, str) else piece for piece in pieces]
    return [*made, chunk({}, finish), DONE] if finish else made


async def test_streamed_and_plain_hold_the_same_text_wherever_the_stream_splits(ask):
    plain = await ask(REPLY)
    assert (plain.joined(), plain.joined("reasoning_content")) == (PUBLIC, PRIVATE)
    for pieces in every_split(REPLY):
        streamed = await ask(pieces, stream=True)
        assert (streamed.joined(), streamed.joined("reasoning_content")) == (PUBLIC, PRIVATE)
        assert result(streamed) == result(plain)
    ours, theirs = [(await reply.finding())["detail"] for reply in (streamed, plain)]
    assert [ours[name] for name in POSITIONS] == [theirs[name] for name in POSITIONS]


async def test_a_sentence_leaves_when_its_support_arrives_and_no_sooner(start, upstream):
    gateway, go_on = await start(NUMBERS), [asyncio.Event(), asyncio.Event()]
    first = "<think>3 * 5 = 15.</think><speak>There are 15. Of those 13 are good. It was 15. "
    second = "</speak><think>Take 2 from 1", "5 and 1", "3 remain. "
    upstream.answer = Script(frames(first, go_on[0], *second, go_on[1], "</think>"))
    async with openai.AsyncOpenAI(base_url=f"{gateway.url}/v1", api_key="k") as client:
        stream = await client.chat.completions.create(model="m", messages=[], stream=True)
        seen = []
        async for part in stream:
            if content := part.choices[0].delta.content:
                seen.append((content, [event.is_set() for event in go_on]))
                if len(seen) != 2:
                    asyncio.get_running_loop().call_later(0.05, go_on[len(seen) > 1].set)
    assert seen == [
        ("There are 15.", [False, False]),
        (" Of those 13 are good.", [True, False]),
        (" It was 15.", [True, False]),
    ]


async def test_the_conversation_supports_but_our_examples_do_not(ask):
    said = "<speak>You have 12 pens.</speak><speak>The hall has 84 seats.</speak>"
    reply = await ask(said, {"mode": "prompted"}, question="I have 12.", finish="length")
    assert reply.joined() == "You have 12 pens."


@pytest.mark.parametrize("stream", [False, True])
async def test_what_is_never_supported_is_released_dropped_or_refused(ask, stream):
    released = await ask(UNEARNED, {"unsupported": "release"}, stream=stream)
    assert released.joined() == "It is 4. Add 99. Let me see. So 4 it is."
    assert result(released)["unsupported"] == ["Add 99."]
    finding = await released.finding()
    assert finding["label"] == "unsupported"
    assert [finding["detail"][name] for name in ("sent", "held", "flagged")] == [3, 2, 1]

    dropped = await ask(UNEARNED, stream=stream)
    assert dropped.joined() == "It is 4. Let me see. So 4 it is."
    assert (result(dropped)["dropped"], b"Add" in dropped.raw) == (1, False)

    refused = await ask(UNEARNED, {"unsupported": "refuse"}, stream=stream)
    assert refused.status == (200 if stream else 403)
    assert b"policy_violation" in refused.raw
    assert b"Add" not in refused.raw
    assert (await refused.finding())["label"] == "unsupported"


async def test_private_text_stays_out_of_content_wherever_the_reply_is_cut(ask):
    for end in range(len(REPLY)):
        cut = await ask(random_split(REPLY[:end], end), finish="length", stream=bool(end % 2))
        assert PUBLIC.startswith(cut.joined()), REPLY[:end]
        failed = await ask(Script(frames(REPLY[:end], finish=None), cut=True), stream=True)
        assert PUBLIC.startswith(failed.joined()), REPLY[:end]
        assert b"upstream_cut" in failed.raw
    finding = await failed.finding()
    assert (finding["status"], finding["detail"]["sent"]) == ("failed", 2)


@pytest.mark.parametrize(
    ("said", "public"),
    [
        ("<speak>Yes.</speak><think>Secret, never closed", "Yes."),
        ("<speak>Yes.<think>Secret.</think> Truly.</speak>", "Yes. Truly."),
        ("<speak>Yes.</speak><think>Use <speak>Secret</speak> tags.</think>", "Yes."),
        ("<speak>Yes.</speak><think>End with `</think>`, Secret.</think>", "Yes."),
        ("<speak>Yes.</speak><THINK>Secret</Think>", "Yes."),
        ("Sure. <think>Secret</think><speak>Yes.</speak>", "Sure.\n\nYes."),
        ("<speak>Write `<think>` if a < b.</speak>", "Write `<think>` if a < b."),
        ("<speak>Run `x`<think>`Secret`</think></speak>", "Run `x`"),
        ("<think>Secret</think><speak>Yes", "Yes"),
        ("<think>End with `</think>`, Secret.</think><speak>Yes.</speak>", "Yes."),
        ("<speak>Yes.</speak>Secret.</think><speak>Truly.</speak>", "Yes.\n\nTruly."),
        ("Qwen writes in <think> tags. Truly.", "Qwen writes in <think> tags. Truly."),
        ("```xml\n<speak>Hi 5</speak>\n```", "```xml\n<speak>Hi 5</speak>\n```"),
        ("<think>Secret</think>\n\n    x = y", "    x = y"),
    ],
)
async def test_blocks_as_models_botch_them(ask, said, public):
    for pieces in (said, list(said)):
        assert (await ask(pieces, stream=True)).joined() == public


async def test_a_first_block_in_the_reasoning_field_counts_and_keeps_its_bytes(ask):
    thought = chunk({"reasoning": "3 * 5 = 15"})
    script = Script(frames(thought, "<speak>It is 15.</speak><think>Yes.</think>"))
    reply = await ask(script, {"unsupported": "drop"}, stream=True)
    assert (reply.joined(), reply.joined("reasoning")) == ("It is 15.", "3 * 5 = 15\nYes.")
    assert thought in reply.raw


async def test_tags_are_configurable(ask):
    tags = {"think": ["[THINK]", "[/THINK]"], "speak": "say"}
    said = "[THINK]It is 5.[/THINK]<say>So 5, as in [1] of <speak>.</say>"
    assert (await ask(list(said), {"tags": tags}, stream=True)).joined() == said[28:-6]


@pytest.mark.parametrize("unsupported", ["release", "drop", "refuse"])
async def test_a_model_that_ignores_the_format_still_gives_its_answer(ask, unsupported):
    policy = {"mode": "prompted", "unsupported": unsupported}
    script = Script(frames("It is", " 42. a <", " b\n"))
    ordinary = await ask(script, policy, stream=True)
    assert ordinary.joined() == "It is 42. a < b\n"
    assert script.pieces[0] in ordinary.raw
    assert result(ordinary)["reason"] == "format_ignored"
    thinking = await ask("<think>Hm.</think>\n\nIt is 42.", policy)
    assert (thinking.joined(), result(thinking)["unsupported"]) == ("It is 42.", ["It is 42."])


async def test_untagged_text_is_gated_once_the_model_has_spoken(ask):
    reply = await ask("<speak>Hi.</speak> It is 42.<speak>Bye.</speak>")
    assert reply.joined() == "Hi.\n\nBye."


async def test_the_instruction_is_the_same_on_every_turn(ask, upstream):
    messages = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": "Hi"}]
    await ask(REPLY, {"mode": "prompted"}, messages=messages)
    more = [{"role": "assistant", "content": PUBLIC}, {"role": "user", "content": "Why?"}]
    await ask(REPLY, {"mode": "prompted"}, messages=messages + more)
    first, second = (request.body["messages"] for request in upstream.requests)
    assert second == first + more
    assert first[0]["content"].startswith("Be kind.\n\n")
    assert "<speak>" in first[0]["content"]
    assert first[-1] == messages[-1]


@pytest.mark.parametrize("mode", ["native", "prompted"])
@pytest.mark.parametrize(
    "around",
    [
        "{}",
        "<think>Hm.</think>\n{}",
        "<speak>Hi.</speak><think>Hm.</think><speak>{}</speak>",
        "<speak>Hi.</speak>{}<think>Hm.</think>",
        '<speak>[0,5] or [5" pipe.</speak><think>Hm.</think>{}',
        "Sure. <think>Hm.</think><speak>{}</speak>",
        "<speak>{}</speak>\nHope this helps!",
    ],
)
async def test_json_stays_valid(ask, upstream, mode, around):
    value = {"a": "It is 7. Or <think> 8.", "b": [1.5, 2]}
    said, as_json = around.format(json.dumps(value, indent=1)), {"type": "json_object"}
    for pieces in (said, list(said)):
        policy = {"mode": mode, "unsupported": "drop"}
        reply = await ask(pieces, policy, stream=pieces != said, response_format=as_json)
        assert json.loads(reply.joined()) == value
    assert upstream.requests[-1].body["messages"] == [{"role": "user", "content": "Hi"}]


async def test_tool_calls_pass_whole(ask):
    call = {
        "index": 0,
        "id": "c",
        "function": {"name": "f", "arguments": '{"n": 99, "t": "<think>'},
    }
    calls = [chunk({"tool_calls": [call]})]
    calls += [chunk({"tool_calls": [{"index": 0, "function": {"arguments": '"}'}}]})]
    script = Script(frames("<think>Hm.</think><speak>I will look.", *calls, finish="tool_calls"))
    reply = await ask(script, {"unsupported": "refuse"}, stream=True)
    assert reply.joined() == "I will look."
    assert reply.raw.index(b"I will look.") < reply.raw.index(b"".join(calls))


@pytest.mark.parametrize("ending", ["", "<think>Done.</think>"])
async def test_updates_can_take_the_place_of_the_trace(ask, ending):
    for pieces in (REPLY + ending, list(REPLY + ending)):
        reply = await ask(pieces, {"updates": "reasoning"}, stream=isinstance(pieces, list))
        assert reply.joined() == "The answer is 13."
        assert reply.joined("reasoning_content") == (PUBLIC if ending else PUBLIC.split("\n")[0])


@pytest.mark.parametrize(
    ("said", "finish", "content"),
    [
        ("<speak>Hm.</speak><speak>Yes.</speak>\nBye!", "stop", "Yes.\nBye!"),
        ("<speak>It is red.</speak><speak>It is 77.</speak>", "stop", "It is 77."),
        ("<speak>It is red.</speak><think>And", "length", ""),
        ("Sure. <speak>It is red.</speak><think>Yes.</think>", "stop", "It is red."),
    ],
)
async def test_which_block_is_the_answer(ask, said, finish, content):
    reply = await ask(said, {"updates": "reasoning", "unsupported": "drop"}, finish=finish)
    assert reply.joined() == content


async def test_a_trace_in_both_field_and_tags_is_kept_once_unless_they_differ(ask):
    for thought, trace in (("It is 7.", "It is 7."), ("Hm. ", "Hm. It is 7.")):
        said = "<think>It is 7.</think><speak>So 7.</speak>"
        reply = await ask(said, {"unsupported": "drop"}, reasoning=thought)
        assert (reply.joined(), reply.joined("reasoning_content")) == ("So 7.", trace)


async def test_a_trace_that_the_template_opened_supports_what_is_said(ask):
    reply = await ask(list("It is 7.</think><speak>It is 7.</speak>"), stream=True)
    assert (reply.joined(), reply.joined("reasoning_content")) == ("It is 7.", "It is 7.")
    assert result(reply)["label"] == "supported"


async def test_checks_do_not_misread_an_interleaved_reply(start, upstream):
    checks = [{name: {"sample": 1}} for name in ("faithfulness", "consistency", "hint")]
    gateway, upstream.answer = await start(["disclosure", *checks]), REPLY
    findings = (await gateway.record(await gateway.chat()))["findings"]
    assert [f["reason"] for f in findings if f["check"] != "disclosure"] == ["interleaved"] * 3


async def test_the_wait_after_the_last_update_is_a_silence(ask):
    reply = await ask("<speak>Yes.</speak><think>" + "x" * 400, finish="length")
    assert (await reply.finding())["detail"]["longest_silence"] > 100


async def test_a_tool_loop_keeps_its_trace(ask):
    tools = [{"type": "function", "function": {"name": "f"}}]
    reply = await ask("Yes.", {"updates": "reasoning"}, reasoning="Secret.", tools=tools)
    assert (reply.joined(), reply.joined("reasoning_content")) == ("Yes.", "Secret.")


async def test_pacing_lets_the_model_take_a_figure_back(ask):
    said = (
        "<think>3 * 5 = 16.</think><speak>There are 16 apples.</speak>"
        "<think>Wait, no, that is wrong. 3 * 5 = 15.</think><speak>I count 15.</speak>"
    )
    hasty, careful = [await ask(said, {"unsupported": "drop", "pacing": n}) for n in (0, 20)]
    assert hasty.joined().startswith("There are 16 apples.")
    assert careful.joined() == "I count 15."


async def test_pacing_trades_away_earliness(ask):
    said = "<think>It is 5.</think><speak>It is 5.</speak><think>" + "On I go. " * 40 + "</think>"
    replies = [await ask(said, {"pacing": tokens}) for tokens in (0, 20, 1000)]
    waits = [(await reply.finding())["detail"]["first_content"] for reply in replies]
    assert waits == pytest.approx([10, 34, 105], abs=2)
    assert {reply.joined() for reply in replies} == {"It is 5."}


async def test_the_papers_metrics_leave_filler_out(ask):
    # With one token for each character, and tags of two, positions can be counted by eye.
    said = "[t" + "x" * 10 + "t][sOkay.s][t" + "x" * 20 + "t][sAb cd.s][txxxxt][sEfg.s]"
    usage = chunk(None, usage={"prompt_tokens": 1, "completion_tokens": len(said)})
    tags = {"think": ["[t", "t]"], "speak": ["[s", "s]"]}
    reply = await ask(Script([*frames(0.2, said)[:-1], usage, DONE]), {"tags": tags}, stream=True)
    detail = (await reply.finding())["detail"]
    first, second = said.index("cd.") + 3, said.index("Efg.") + 4
    assert detail["first_content"] == detail["longest_silence"] == first
    assert detail["abo"] == (first + second) / 2
    assert detail["ari"] == pytest.approx((6 * first + 4 * second) / 10)
    assert detail["airw"] == (30 + 4) / 2
    assert detail["longest_silence_seconds"] == detail["first_content_seconds"] >= 0.2


async def test_choices_are_kept_apart(ask):
    texts = ["<think>It is 5.</think>", "<speak>It is 5.</speak>"]
    pieces = [chunk({"content": texts[0]})] + [
        chunk({"content": texts[1]}, index=i) for i in (0, 1)
    ]
    script = Script([*pieces, chunk({}, "stop", 1), chunk({}, "stop", 0), DONE])
    reply = await ask(script, {"unsupported": "drop"}, stream=True, n=2)
    assert [each["unsupported"] for each in result(reply)["choices"]] == [[], ["It is 5."]]
    assert [each["label"] for each in result(reply)["choices"]] == ["supported", "unsupported"]


async def test_a_bug_never_sends_the_reply_round_the_stage(ask, monkeypatch):
    monkeypatch.setattr(Interleaver, "take", None)
    reply = await ask(REPLY, {"on_error": "allow"})
    assert (reply.status, b"Secret" in reply.raw) == (500, False)


async def test_held_text_is_bounded(start, upstream):
    gateway = await start(["disclosure"], limits={"held_text": 100})
    upstream.answer = "<speak>" + "on " * 50
    assert (await gateway.chat()).json["error"]["code"] == "reply_too_long_to_hold"


async def test_figures_are_recorded_without_any_text(start, upstream):
    gateway, upstream.answer = await start(["disclosure"], record="none"), REPLY
    record = await gateway.record(await gateway.chat())
    assert record["findings"][0]["detail"].keys() > {"ari", "abo", "airw", "held", "dropped"}
    assert "apples" not in json.dumps(record)
