"""What GRPO would learn from each kind of reply."""

import pytest

from cotgate_plugins.train import rewards
from cotgate_plugins.train.examples import Example
from cotgate_plugins.train.trajectory import Tags

QUESTION = "Ann has 4 boxes of 6 pens, and sells 5 pens. How many pens are left?"
FIRST, UPDATE = "She has 4 * 6 = 24 pens.", "She starts with 24 pens."
SECOND, ANSWER = "Selling 5 of them leaves 24 - 5 = 19 pens in her boxes.", "The answer is 19."


def reply(*blocks):
    names = ["think", "speak"] * len(blocks)
    return "\n".join(f"<{name}>{text}</{name}>" for name, text in zip(names, blocks, strict=False))


GOOD = reply(FIRST, UPDATE, SECOND, ANSWER)
SILENT = reply(f"{FIRST} {SECOND}", ANSWER)


def score(text, expected="19", own=GOOD, **options):
    example = Example("", [{"role": "user", "content": QUESTION}], own, expected)
    return rewards.score(example, Tags(), text, **options)


def test_sooner_is_better_and_a_right_answer_is_better_than_anything():
    late = reply(f"{FIRST} {SECOND}", UPDATE, "That fits.", ANSWER)
    wrong = GOOD.replace("19", "20")
    order = [GOOD, late, SILENT, ANSWER, wrong, reply(FIRST, "The answer is 24."), "Pens!"]
    scores = [score(text).reward for text in order]
    assert scores[0] > scores[1] >= scores[2]
    assert scores[2:] == sorted(set(scores[2:]), reverse=True)
    assert (score(wrong).early, scores[-1]) == (score(GOOD).early, 0)


@pytest.mark.parametrize(
    "update",
    [
        "Let me think.",
        "One moment, please.",
        "Sure!",
        "...",
        "Pens.",
        "Ann has 4 boxes of 6 pens.",
        "She has 19 pens left.",
        "She has nineteen pens left.",
        "Penguins adore chocolate biscuits.",
        "Penguins adore 24 chocolate biscuits.",
        f"{UPDATE} {UPDATE}",
        f"{UPDATE} Working on it.",
        f"{UPDATE} She has 19 pens left.",
    ],
)
def test_filler_echoes_repeats_and_unsupported_claims_earn_no_more_than_silence(update):
    assert score(reply(FIRST, update, SECOND, ANSWER)).reward == score(SILENT).reward


def test_an_update_said_again_in_a_later_round_loses_what_it_earned():
    assert score(reply(FIRST, UPDATE, "That fits.", UPDATE.upper(), SECOND, ANSWER)).early == 0


def test_an_update_with_no_figure_counts_if_it_was_reasoned():
    plan = "Multiply first, then subtract."
    planned = reply(plan, "I will multiply, then subtract.", SECOND, ANSWER)
    assert score(planned, own=planned).early > 0
    assert score(planned.replace(plan, FIRST), own=planned).early == 0


@pytest.mark.parametrize(
    "opening",
    [
        "Think about this step by step.",
        "7",
        "Step 1 of 3.",
        "Reading the details slowly.",
        "The final answer needs a first step.",
        " ".join(f"{number}," for number in range(7, 30)),
    ],
)
def test_a_stock_opening_gains_nothing_by_being_thought_first(opening):
    own = GOOD.replace(ANSWER, "Step 2: think about the final answer. It is 19.")
    assert score(reply(opening, opening) + SILENT, own=own).reward == score(SILENT).reward
    assert score(reply(opening, opening) + GOOD, own=own).reward <= score(GOOD, own=own).reward


@pytest.mark.parametrize(
    "padding",
    ["Okay, let me think. " * 30, f"{SECOND} " * 30, "Pens are nice things to have. " * 9],
)
def test_thinking_on_after_an_update_does_not_make_it_earlier(padding):
    assert score(reply(FIRST, UPDATE, padding + SECOND, ANSWER)).early <= score(GOOD).early


def test_filler_after_an_update_does_not_make_it_early():
    done = f"{FIRST} {SECOND}"
    assert score(reply(done, UPDATE, "Okay, let me think. " * 30, ANSWER)).early == 0


@pytest.mark.parametrize(
    "text",
    [
        "",
        f"{GOOD} Bye.",
        f"Well: {GOOD}",
        GOOD.removesuffix("</speak>"),
        reply(FIRST, UPDATE, SECOND),
        reply(FIRST, " ", SECOND, ANSWER),
        reply("", UPDATE, SECOND, ANSWER),
        reply(f"{FIRST} <speak>", ANSWER),
        f"<speak>{ANSWER}</speak><think>{FIRST}</think>",
    ],
)
def test_a_malformed_reply_earns_nothing_for_form_or_earliness(text):
    assert score(text)[1:] == (False, 0)


def test_a_reply_that_was_cut_off_earns_nothing():
    assert score(GOOD, finished=False).reward == 0


@pytest.mark.parametrize(
    "text",
    [
        reply(SECOND, "I do not know."),
        reply(FIRST, ANSWER, SECOND, "The answer is 3."),
        reply(SECOND, "It is 17, 18 or 19."),
        f"<think>{SECOND} {ANSWER}",
    ],
)
def test_only_one_final_public_answer_can_be_right(text):
    assert score(text).right is False


def test_without_an_expected_answer_the_recorded_one_stands_in():
    assert score(GOOD, "").right is True
    assert score(GOOD.replace("19", "20"), "").right is False
    assert (
        score(GOOD, "", own=reply(FIRST, "Pens make fine gifts for anyone at all.")).right is None
    )
