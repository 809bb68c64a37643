"""A config's patterns, and the searches and JSON that are done in parts."""

import re

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotgate import CheckSettings
from cotgate.text import pattern_matches, scanning
from cotgate.text.jsontext import as_plain, dumps, dumps_in_parts, loads
from cotgate.text.patterns import pattern_occurs
from cotgate_plugins.counterfactual.settings import ExplainedSettings
from cotgate_plugins.faithfulness.settings import DecisionField

SETTINGS = [
    lambda pattern: CheckSettings(targets=[{"pattern": pattern}]),
    lambda pattern: CheckSettings(targets=[{"prompt": pattern}]),
    lambda pattern: DecisionField(pattern=pattern),
    lambda pattern: ExplainedSettings(pattern=pattern),
    lambda pattern: ExplainedSettings(classifier="c", classifier_input=pattern),
]


@pytest.mark.parametrize(
    ("pattern", "advice"),
    [
        (r"(?<=\$)\d+", "no lookaround"),
        ("refund(?! denied)", "no lookaround"),
        (r"(a|b)\1", "no backreferences"),
        ("(?P<x>a)(?P=x)", "RE2"),
        ("(?>a+)b", "a plain one"),
        ("a++b", "a plain one"),
        (r"yes\Z", r"Write \z"),
        (r"caf\u00e9", "the character itself"),
        ("(?x) a b", "flags"),
        ("a{,3}", "Write {0,3}"),
        ("a{2000}", "too large"),
        (r"\bÄrger", "outside ASCII"),
        (r"(?i)\b(refund|возврат)\b", "outside ASCII"),
    ],
)
def test_python_only_syntax_is_refused_with_what_to_write(pattern, advice):
    for settings in SETTINGS:
        with pytest.raises(pydantic.ValidationError, match=re.escape(advice)):
            settings(pattern)


@pytest.mark.parametrize(
    "pattern",
    [r"Name: (\w+)", r"[\w.]+\s\d+", r"\bRückgabe\b", r"\S+\W\D", r"[^\s\d]{3}", r"\\w|[]\d]"],
)
def test_any_script_is_read_as_python_reads_it(pattern):
    text = "Name: Müller\u00a0٤٢ \ud83d Rückgabe 退款 7] \\w"
    assert SETTINGS[0](pattern).targets[0].pattern == pattern
    expected = [match.span() for match in re.finditer(pattern, text)]
    assert [match.span() for match in pattern_matches(pattern, text)] == expected != []


def test_a_pattern_that_would_backtrack_for_ever_ends():
    assert not pattern_occurs(r"(\w+ ?)*refund.*approved", "refund " * 4000)


@given(st.text("ab \n", max_size=60))
def test_a_search_in_stretches_finds_what_one_search_does(text):
    pattern = re.compile(r"^a[ ]+b | (?<=b)a+\b | (?<=a[ ])(?=\n) # a comment", re.M | re.X)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scanning, "_STRETCH", 3)
        patch.setattr(scanning, "_up_to_a_match", scanning._up_to_a_match.__wrapped__)
        assert scanning.replaced(pattern, lambda _: "#", text) == pattern.sub("#", text)


@pytest.mark.parametrize(
    "value", [{}, [], None, {"a": [], 1: [{"b": (1, 2)}, "é"], 'c"': {"d": "\ud83d"}}]
)
def test_json_in_parts_is_the_same_json(value):
    assert loads(b"".join(dumps_in_parts(value))) == as_plain(value) == loads(dumps(value))
