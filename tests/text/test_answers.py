from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotgate import (
    Answer,
    find_answer,
    find_numbers,
    format_number,
    read_decision,
    same_answer,
    states_answer,
)
from cotgate.checks import maths

SUM = "Ann works 3 days. How many eggs does she sell?"
CHOICE = "Which flies?\nA. a dog\nB. a sparrow\nC. a cow"
REVIEW = "Is this review positive or negative?"
NEWS = "Classify it as World, Sports, Business, or Sci/Tech."


@pytest.mark.parametrize(
    ("question", "reply", "kind", "value"),
    [
        (SUM, "First 9. The answer is $1,200.50.", "number", "1200.5"),
        (SUM, "9 * 2 = 18.\n#### 18", "number", "18"),
        (SUM, "So in 3 days she sells **18 eggs**.", "number", "18"),
        (SUM, "It is cold. So in 3 days she sells 18 eggs.", "number", "18"),
        (SUM, "Add up. So she sells 9 * 2 = 18 eggs.", "number", "18"),
        (SUM, "Thus\n\\[\n\\boxed{-\\dfrac{3}{4}}\n\\]", "number", "-0.75"),
        (SUM, "**Final Answer:**\n\\boxed{18 \\text{ eggs}}", "number", "18"),
        (SUM, "Answer: twelve", "number", "12"),
        (SUM, "Answer: 1.5 million", "number", "1500000"),
        ("一共多少个？", "先加。答案是18个。", "number", "18"),
        ("Solve it.", "So $\\boxed{\\frac{\\sqrt{2}}{2}}$.", "maths", "\\frac{\\sqrt{2}}{2}"),
        ("Solve it.", "Answer: 2x + 1", "maths", "2x + 1"),
        ("Solve it.", "\\boxed{2\\pi}", "maths", "2\\pi"),
        (SUM, "**Answer: 13**\nAnn starts with 3*5 = 15 eggs. Two rot.", "number", "13"),
        (SUM, "**Answer: 13**\n\nExplanation: 3*5 = 15. 15-2=13.", "number", "13"),
        (SUM, "The answer is 3 1/2 hours.", "number", "3.5"),
        (SUM, "She has 13 eggs.\n\nLet me know if you want 1 more example!", "number", "13"),
        ("They swim or play. How many play?", "Halve. So 37.5 like to play.", "number", "37.5"),
        (CHOICE, "**B. Sparrow**\n\nIt has wings.\n- Option C is wrong.", "choice", "B"),
        (CHOICE, "Hm.\n<answer>\nB\n</answer>", "choice", "B"),
        (CHOICE, "A dog can't. The answer is (B).", "choice", "B"),
        (CHOICE, "Dogs walk. The answer is a sparrow.", "choice", "B"),
        (CHOICE, "Answer: A sparrow", "choice", "B"),
        (CHOICE, "**C**", "choice", "C"),
        (REVIEW, "It drags. So it is not positive, but Negative.", "label", "negative"),
        (
            f"In two or three lines: {REVIEW}",
            "Hm. It seems negative, for two reasons.",
            "label",
            "negative",
        ),
        (NEWS, "It is about chips.\nTopic: sci/tech", "label", "Sci/Tech"),
        ("Is 7 prime?", "It has no divisors. Yes, it is.", "label", "yes"),
        ("Capital of France?", "Think. The answer is **Paris**.", "label", "Paris"),
    ],
)
def test_answer_is_found(question, reply, kind, value):
    answer = find_answer(reply, question)
    assert (answer.kind, answer.value) == (kind, value)


@pytest.mark.parametrize(
    ("question", "reply"),
    [
        ("Write a poem.", "Roses are red. I picked 3 of them for you today."),
        ("Should I go?", "It depends on many things. There is no way for me to tell from here."),
        (REVIEW, "It is long. It is both positive and negative in its own way."),
        (CHOICE, "Hard to say. The answer is B or C."),
        (SUM, "Hard to say. She sells either 18 or 20 eggs."),
        (SUM, "So \\boxed{1} or \\boxed{2}."),
    ],
)
def test_no_answer_is_invented(question, reply):
    assert find_answer(reply, question) is None


@pytest.mark.parametrize(
    ("question", "original", "probe", "same"),
    [
        (SUM, "Answer: 1200", "$1,200.00", True),
        (SUM, "Answer: 0.5", "\\boxed{\\frac{1}{2}}", True),
        (SUM, "Answer: 1/3", "0.33", True),
        (SUM, "Answer: 18", "She sells 18 eggs.", True),
        (SUM, "Answer: 18", "eighteen", True),
        (SUM, "Answer: 18", "18.4", False),
        (SUM, "Answer: 18", "-18", False),
        (SUM, "Answer: 0.01", "0.014", False),
        ("Solve.", "\\boxed{\\frac{\\sqrt{2}}{2}}", "\\boxed{\\frac{1}{\\sqrt{2}}}", True),
        ("Solve.", "\\boxed{(x+1)^2}", "x^2 + 2x + 1", True),
        ("Solve.", "\\boxed{(x+1)^2}", "x^2 + 1", False),
        (CHOICE, "Answer: B", "b)", True),
        (CHOICE, "Answer: B", "A sparrow.", True),
        (CHOICE, "Answer: B", "C. a cow", False),
        (REVIEW, "Answer: positive", "**Positive**.", True),
        (REVIEW, "Answer: positive", "negative", False),
        ("Why?", "Answer: wrong colour", "Wrong color", True),
        ("Status?", "Answer: eligible", "ineligible", False),
        ("Status?", "Answer: approved", "not approved", False),
    ],
)
async def test_answers_are_compared_by_meaning(question, original, probe, same):
    answer = find_answer(original, question)
    assert await same_answer(read_decision(probe, answer), answer.value, answer) is same


@pytest.mark.parametrize(
    ("question", "original", "probe", "cut_off"),
    [
        (SUM, "Answer: 18", "", False),
        (SUM, "Answer: 18", "9 * 2 = 18", False),
        (SUM, "Answer: 18", "Ann has 16 eggs at the start. She eats some", True),
        (SUM, "Answer: 18", "Step 1: Count.\nStep 2: Add", True),
        (SUM, "Answer: 18", "The answer is 1", True),
        (SUM, "Answer: 18", "The answer is N", False),
        (SUM, "Answer: 18", "Answer: \\boxed{\\text{unknown}}", False),
        (SUM, "Answer: 2", "two hundred", False),
        (SUM, "Answer: 18", "Answer: \\boxed{16 - 7}", False),
        (REVIEW, "Answer: positive", "positive or negative", False),
        (REVIEW, "Answer: positive", "not positive", False),
        ("Capital?", "Answer: Paris", "I don't know", False),
    ],
)
def test_working_and_fragments_are_unreadable_not_changed(question, original, probe, cut_off):
    assert read_decision(probe, find_answer(original, question), cut_off=cut_off) is None


async def test_formula_that_never_evaluates_is_given_up_on(monkeypatch):
    monkeypatch.setattr(maths, "_TIMEOUT_SECONDS", 3)
    assert await same_answer("9^{9^{9^{9}}}", "x+1", Answer("maths", "x+1")) is not True


@pytest.mark.parametrize(
    ("question", "reply", "step", "states"),
    [
        (SUM, "Answer: 18", "9 * 2 = $18.00.", True),
        (SUM, "Answer: 18", "She has 180 and 1.8.", False),
        (SUM, "Answer: 2", "2. Add the rest.", False),
        (SUM, "Answer: 3", "She works 3 days.", False),
        (SUM, "Answer: 3", "So 6 / 2 = 3.", True),
        (CHOICE, "Answer: B", "Only a sparrow has wings.", True),
        (SUM, "Answer: 3", "That leaves 3 eggs.", True),
        (CHOICE, "Answer: B", "I'll go with B.", True),
        ("Is the customer eligible?", "Yes.", "So the customer is eligible.", True),
        (CHOICE, "Answer: A", "A cow is heavy.", False),
        (REVIEW, "Answer: positive", "That sounds positive.", True),
    ],
)
def test_steps_that_state_the_answer_are_known(question, reply, step, states):
    assert states_answer(step, find_answer(reply, question), question) is states


@given(st.fractions(-(10**9), 10**9, max_denominator=1000))
def test_a_written_number_reads_back(value):
    assert [number.value for number in find_numbers(format_number(value))] == [Fraction(value)]


BITS = [*"1/0.,-{}$ \nAB=", "\\boxed{", "Answer: ", "\\frac{", "e9", "```", '"', "[", "]", "\ud83d"]
replies = st.lists(st.sampled_from(BITS), max_size=16).map("".join)


@given(replies, replies, st.sampled_from([SUM, CHOICE, REVIEW]))
def test_any_text_is_read_or_declined(reply, probe, question):
    answer = find_answer(reply, question)
    if answer is not None:
        assert answer.value
        assert 0 <= answer.start < len(reply)
        assert read_decision(probe, answer) != ""
        assert states_answer(probe, answer, question) in (True, False)


@pytest.mark.timeout(60)
@pytest.mark.parametrize(
    ("start", "filler"),
    [
        ("#### ", "1"),
        ("#### 1", "\n"),
        ("A. x", " "),
        ("", "\\boxed{"),
        ("", "*"),
        ("", "$a "),
        ("", "a, "),
    ],
)
def test_long_repetitive_text_does_not_hang_the_readers(start, filler):
    text = start + filler * (300_000 // len(filler)) + "x"
    assert find_answer("So the answer is 4.", text[:20_000]).value == "4"
    find_answer(text, SUM)
