import pytest

from cotgate.text import Marks, cut_short

MARKS = Marks("<end>!|<end>", cut_short("<end>"))


@pytest.mark.parametrize(
    ("text", "final", "mark", "plain"),
    [
        ("a <b", False, None, "a <b"),
        ("a <en", False, None, "a "),
        ("a <en", True, None, "a <en"),
        ("a <end>", False, None, "a "),
        ("a <end>", True, "<end>", "a "),
        ("a <end>! <e", False, "<end>!", "a "),
    ],
)
def test_what_may_yet_become_a_mark_or_a_longer_one_is_left_over(text, final, mark, plain):
    found, end = MARKS.search(text, 0, final=final)
    assert (found and found[0], text[:end]) == (mark, plain)
