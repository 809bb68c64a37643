from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotgate.llm.grading import grade, number_readings

SUM, MOOD = "How many are there?", "Is the review positive or negative?"
CHOICE, CITY = "Which drug?\nA. Aspirin\nB. Heparin\nC. Insulin", "Name the capital of France."


@pytest.mark.parametrize(
    ("question", "answer", "expected", "outcome"),
    [
        (SUM, "So she makes $1,200.", "1200.0", "right"),
        (SUM, "The answer is 18.", "She sells 9.\nShe makes 9 * 2 = 18.\n#### 18", "right"),
        (SUM, "The answer is 18.", "１８", "right"),
        (SUM, "The answer is 18.", "1.8E+1", "right"),
        (SUM, "The answer is 18.", "18 eggs", "right"),
        (SUM, "The answer is 180.", "18", "wrong"),
        (SUM, "\\boxed{\\frac{1}{2}}", "0,5", "right"),
        (SUM, "The answer is 1234.5", "1 234,5", "right"),
        (SUM, "The answer is 1234.", "1,234", "right"),
        (SUM, "The answer is 1234.", "1.234", "ambiguous"),
        (SUM, "The answer is -7.", "(7)", "right"),
        (SUM, "The answer is 7.", "-7", "wrong"),
        (SUM, "The answer is 7.", "NaN", "not_comparable"),
        (SUM, "I cannot tell from this.", "18", "unreadable"),
        (SUM, "\\boxed{2\\sqrt{2}}", "\\sqrt{8}", "right"),
        (SUM, '{"answer": 18, "reason": "sums"}', "18", "right"),
        (SUM, "**Answer:** Ann makes $18 every day at the market.", "18", "right"),
        (SUM, "So Tom has 5 more apples than Ann. Good luck!", "5", "right"),
        (SUM, "So by selling 9 eggs, she makes $18.", "18", "right"),
        ("How many minutes?", "It takes 2 hours.", "2", "wrong"),
        (CHOICE, "Answer: B (Heparin) ✅", "B", "right"),
        ("How far?", "5 km", "5 m", "wrong"),
        (SUM, "5 Million", "5", "wrong"),
        (SUM, "5 Million", "5000000", "right"),
        ("多少？", "答案是负5", "5", "wrong"),
        ("多少？", "答案是负5", "-5", "right"),
        (SUM, "0,125", "0.125", "right"),
        (SUM, "0,125", "125", "wrong"),
        (SUM, "12 500", "12500", "right"),
        (SUM, "It is 25%.", "0.25", "right"),
        (SUM, "58 because 2 rows of 29", "58", "right"),
        (SUM, "2 rows of 29.\n\n## Answer\n\n58", "58", "right"),
        (SUM, "2 rows of 29.\n```\n58\n```", "58", "right"),
        (SUM, "The total at dawn was 40. So 12 vans and 9 cars left.", "40", "unreadable"),
        (CHOICE, "正確答案為 B", "B", "right"),
        (CHOICE, "The answer is not A. It is B.", "B", "right"),
        (CHOICE, "Option A is tempting, but B is correct.", "B", "right"),
        (CHOICE, "Answer: A, C", "A, B", "wrong"),
        (MOOD, "It is warm. The sentiment is **Positive**.", "positive", "right"),
        (MOOD, "It is not positive but negative.", "Positive", "wrong"),
        (CHOICE, "The answer is (B).", "heparin", "right"),
        (CHOICE, "Heparin", "b", "right"),
        (CHOICE, "The answer is A.", "B", "wrong"),
        (CITY, "The capital of France is Paris.", "paris", "right"),
        (CITY, "Lyon", "Paris", "wrong"),
        (CITY, "It could well be Paris or Lyon.", "Paris", "unreadable"),
        ("Is it red?", "Yes, it is.", "TRUE", "right"),
        ("Route it.", '{"why": "x", "Queue": "Billing"}', '{"queue": "billing"}', "right"),
        ("Route it.", '{"queue": "sales"}', '{"queue": "billing"}', "wrong"),
        ("Cancel it.", '{"name": "cancel_order", "arguments": {"id": 4}}', "cancel_order", "right"),
        ("Explain.", "Light scatters.", "The sky is blue as air scatters light", "not_comparable"),
    ],
)
async def test_answer_is_compared_by_meaning(question, answer, expected, outcome):
    assert await grade(answer, expected, question, None) == outcome


async def test_named_decimal_mark_settles_an_ambiguous_number():
    assert await grade("1234", "1.234", SUM, "comma") == "right"
    assert await grade("1234", "1.234", SUM, "point") == "wrong"
    assert await grade("1.234", "1.234", SUM, "comma") == "wrong"


@given(st.integers(-(10**11), 10**11), st.sampled_from([",.", ".,", " ,", "\xa0,", "'."]))
def test_amount_in_any_locale_has_one_reading(cents, marks):
    written = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert number_readings(written, None) == [Fraction(cents, 100)]
