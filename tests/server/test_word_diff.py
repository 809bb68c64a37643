from hypothesis import given
from hypothesis import strategies as st

from cotgate.server.console.playground import word_diff

TEXTS = st.text("ab ,\n", max_size=20)


@given(TEXTS, TEXTS)
def test_the_playgrounds_diff_holds_both_texts(old, new):
    runs = word_diff({"old": old, "new": new})
    assert "".join(text for kind, text in runs if kind != "new") == old
    assert "".join(text for kind, text in runs if kind != "old") == new


def test_the_playgrounds_diff_marks_only_the_words_that_changed():
    runs = word_diff({"old": "It is 5 kg.", "new": "It is 6 kg."})
    assert runs == [("same", "It is "), ("old", "5"), ("new", "6"), ("same", " kg.")]
