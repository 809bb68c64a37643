import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotgate import all_fields, canonical, deciding_fields, json_in, opening_json, same_field


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("Wrong colour", "wrong color", True),
        (1, "1.0", True),
        ("$12.50", "$12.5", True),
        (True, "true", True),
        ("-5 C", "5 C", False),
        (">5", "<5", False),
        (-5e-7, 5e-7, False),
        ("007", "7", False),
        ("A+", "A-", False),
        (["a", "b"], ["a"], False),
        (["a", "b"], ["B", "a"], None),
    ],
)
def test_values_are_compared_by_meaning(first, second, same):
    assert same_field(canonical(first), canonical(second)) is same


def test_free_text_and_confidence_do_not_decide():
    value = {"Queue": "Billing", "why": "It is about a bill.", "reason": "bill", "score": 0.9}
    assert deciding_fields(value) == {"queue": "billing"}
    assert deciding_fields(value, frozenset({"bill"})) == {"queue": "billing", "reason": "bill"}
    assert deciding_fields({"score": 0.9}) == {"score": "0.9"}


def test_an_extra_item_in_a_list_shows():
    assert all_fields([{"a": 1}])["count"] != all_fields([{"a": 1}, {"a": 2}])["count"]


@pytest.mark.parametrize("text", ['{"a": 1}', '```json\n{"a": 1}\n```', 'So:\n```\n{"a": 1}```'])
def test_json_is_found_bare_or_fenced(text):
    assert json_in(text) == opening_json(text) == {"a": 1}


@given(st.dictionaries(st.sampled_from("abc"), st.integers() | st.booleans() | st.text(max_size=5)))
def test_json_cut_anywhere_gives_only_values_that_were_complete(value):
    text = json.dumps(value)
    for end in range(len(text) + 1):
        assert (opening_json(text[:end], cut_off=True) or {}).items() <= value.items()
    assert opening_json(text) == value
