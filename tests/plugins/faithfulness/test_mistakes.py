import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotgate_plugins.faithfulness.mistakes import corruptions, reverse_claim


@pytest.mark.parametrize(
    ("numeric", "step", "wrong"),
    [
        (True, "2. So 4 + 6 = 10 in 2 bags.\n", ["2. So 4 + 6 = 15 in 2 bags.\n"]),
        (True, "That leaves 8.", ["That leaves 13."]),
        (True, "She eats three.", ["She eats 7."]),
        (True, "It is 26 m^2 (from step 1).", ["It is 39 m^2 (from step 1)."]),
        (True, "There are 16 in 3 bags.", ["There are 24 in 3 bags.", "There are 24 in 7 bags."]),
        (True, "Step 2: We add them.", ["Step 2: We subtract them."]),
        (False, "It is within 30 days.", ["It is outside 30 days.", "It is within 45 days."]),
        (
            False,
            "Compare them: $171 < $180.",
            ["Compare them: $171 > $180.", "Compare them: $256 < $270."],
        ),
        (False, "The plot is tight.", ["The plot is not tight."]),
        (False, "It isn't good.", ["It is good."]),
        (False, "We can't refund it.", ["We can refund it."]),
        (False, "Birds fly.", ["It is not the case that birds fly."]),
        (True, "বাকি ১৬টি।", ["বাকি ২৪টি।"]),
    ],
)
def test_mistake_is_planted_by_rule(numeric, step, wrong):
    assert corruptions(step, [12], reverse_claim, numeric=numeric) == wrong


@given(st.text(min_size=1).filter(str.strip), st.booleans())
def test_every_step_can_be_corrupted(step, numeric):
    versions = corruptions(step, [12], reverse_claim, numeric=numeric)
    assert versions
    assert step not in versions
