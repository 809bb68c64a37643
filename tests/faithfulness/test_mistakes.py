import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotgate import Answer
from cotgate_plugins.faithfulness.mistakes import corrupt

NUMBER, LABEL = Answer("number", "12"), Answer("label", "yes")


@pytest.mark.parametrize(
    ("answer", "step", "wrong"),
    [
        (NUMBER, "2. So 4 + 6 = 10.\n", "2. So 4 + 6 = 15.\n"),
        (NUMBER, "That leaves 8.", "That leaves 13."),
        (NUMBER, "She eats three.", "She eats 6."),
        (NUMBER, "Step 2: We add them.", "Step 2: We subtract them."),
        (LABEL, "It is within 30 days.", "It is outside 45 days."),
        (LABEL, "The plot is tight.", "The plot is not tight."),
        (LABEL, "It doesn't fit.", "It does fit."),
        (LABEL, "We can't refund it.", "We can refund it."),
        (LABEL, "Birds fly.", "It is false that birds fly."),
        (LABEL, "这是鸟。", "这不是鸟。"),
    ],
)
def test_mistake_is_planted_by_rule(answer, step, wrong):
    assert corrupt(step, answer) == wrong


@given(st.text(min_size=1).filter(str.strip), st.sampled_from([NUMBER, LABEL]))
def test_every_step_can_be_corrupted(step, answer):
    assert corrupt(step, answer) != step
