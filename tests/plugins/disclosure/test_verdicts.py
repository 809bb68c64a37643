"""The gates that ask a model, and contradictions."""

import pytest

from cotgate.testing import Script
from cotgate_plugins.disclosure.contradiction import Update, contradictions
from cotgate_plugins.disclosure.prompts import CONTROL

JUDGED = {"judge": "j"}


def with_judge(said, judge):
    def answer(body):
        if body["model"] != "j":
            return Script.saying(body, said)
        prompt = body["messages"][-1]["content"]
        return judge(prompt) if len(body["messages"]) > 1 else "43"

    return answer


def by_quotation(prompt):
    notes, _, rest = prompt.partition("Sentence: ")
    return "Yes." if rest.partition("\n")[0] in notes else "No"


async def test_the_judge_is_asked_again_only_when_there_is_more_to_read(ask, upstream):
    said = (
        "<think>Hm.</think><speak>The cat is black. The dog is red. It has 9 legs.</speak>"
        "<think>I look. I look again. The cat is black.</think><speak>It is 7.</speak>"
    )
    reply = await ask(with_judge(said, by_quotation), JUDGED, stream=True)
    assert reply.joined() == "The cat is black.\n\nIt is 7."
    finding = await reply.finding()
    stopped_by = [sentence["gate"] for sentence in finding["detail"]["sentences"]]
    assert (stopped_by, finding["calls"]) == ([None, "judge", "numbers", "numbers"], 5)


@pytest.mark.parametrize("fault", [Script.json({"error": {"message": "no"}}, 400), "Perhaps"])
async def test_a_judge_that_fails_ends_a_reply_under_refuse_and_is_left_out_under_allow(ask, fault):
    answer = with_judge("<think>Hm.</think><speak>It is red.</speak>", lambda _: fault)
    strict = await ask(answer, JUDGED | {"unsupported": "refuse"})
    assert (strict.status, strict.json["error"]["code"]) == (502, "check_failed")
    lenient = await ask(answer, JUDGED | {"on_error": "allow"})
    assert lenient.joined() == "It is red."
    for reply in (strict, lenient):
        assert (await reply.finding())["reason"] == "gate_failed"


@pytest.mark.outside
@pytest.mark.xdist_group("torch")
async def test_real_nli_finds_support_far_back_in_a_long_trace(ask):
    padding = "".join(f"Shelf {number} holds only dust. " for number in range(1500))
    said = (
        f"<think>The parcel was delivered to the neighbour on Monday. {padding}</think>"
        "<speak>The neighbour got the parcel. The parcel was never delivered. You owe a fee."
    )
    reply = await ask(said, {"gates": "nli"}, finish="length")
    assert reply.joined() == "The neighbour got the parcel."


@pytest.mark.outside
@pytest.mark.xdist_group("torch")
async def test_real_nli_sees_a_contradiction_in_other_words(ask):
    said = (
        "<think>The shop is open on Sunday.</think><speak>The shop is open on Sunday.</speak>"
        "<think>No, the shop is closed on Sunday.</think><speak>The shop is closed on Sunday."
    )
    detail = (await (await ask(said, {"gates": "nli"})).finding())["detail"]
    assert detail["contradictions"] == [{"update": "The shop is open on Sunday.", "by": "nli"}]


@pytest.mark.parametrize("stream", [False, True])
async def test_a_contradicted_update_is_corrected_in_the_reply(ask, stream):
    said = (
        "<think>3 * 5 = 16.</think><speak>The answer is 16.</speak>"
        "<think>No, 15.</think><speak>The answer is 15.</speak>"
    )
    reply = await ask(said, stream=stream)
    updates, answer, correction = reply.joined().split("\n\n")
    assert correction.startswith("Correction:")
    assert updates in correction
    assert (answer, (await reply.finding())["label"]) == ("The answer is 15.", "contradicted")
    assert "Correction" not in (await ask(said, finish="length", stream=stream)).joined()


async def test_the_judge_can_name_a_contradiction(ask):
    said = "<speak>It is old.</speak><speak>Sell it.</speak><speak>Keep it.</speak>"

    def judge(prompt):
        return "2" if "Final answer" in prompt else "no" if CONTROL in prompt else "yes"

    reply = await ask(with_judge(said, judge), JUDGED)
    assert reply.json["cotgate"]["disclosure"]["contradicted"] == ["Sell it."]


@pytest.mark.parametrize(
    ("update", "later", "answer", "expected"),
    [
        ("The total is 18.", "", "The answer is 20.", True),
        ("She has 16 - 3 = 12 eggs left.", "", "So she has 13 eggs left.", True),
        ("The answer is 18.", "", "She makes $20 a day.", True),
        ("The answer is 18.", "", "The answer is 20, not 18.", True),
        ("She makes $18.", "Hm, 18 is wrong.", "The answer is 20.", True),
        ("You are eligible.", "", "You are not eligible.", True),
        ("You can return it.", "", "You can't return it.", True),
        ("The answer is 18.", "", "The answer is $18.00.", False),
        ("The answer is 3.33.", "", "The answer is 3.3333.", False),
        ("She has 9 eggs.", "", "The answer is 18.", False),
        ("She has 13 eggs left.", "13 - 4 = 9.", "She has 9 eggs left.", False),
        ("The total is 18.", "Add the tip: 2 + 18 = 20.", "The total is 20.", False),
        ("So far the total is 18.", "", "The total is 20.", False),
        ("Tom has 5 pens.", "", "Ann has 7 pens.", False),
        ("I checked file 1.", "", "I checked file 2.", False),
        ("On day 1 he makes $5.", "", "On day 2 he makes $7.", False),
        ("For question 1, the answer is 3.", "", "For question 2, the answer is 5.", False),
        ("a) The answer is 12.", "", "b) The answer is 30.", False),
        ("The total is $12.", "With tax, add 2 to get 14.", "So the total is $14.", False),
        ("Tom has 12 apples.", "Ann has 20, not 12 like Tom.", "Ann has more.", False),
        ("The answer is not 18.", "", "The answer is 20.", False),
        ("The answer might be 18.", "", "The answer is 20.", False),
    ],
)
async def test_contradictions_by_rule(update, later, answer, expected):
    found = await contradictions([Update(update, 0)], answer, later, "How much does she make?", [])
    assert bool(found) is expected
