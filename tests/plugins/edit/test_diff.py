import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotgate_plugins.edit.diff import diff, words_of
from cotgate_plugins.edit.drafts import tidy


def changes(original, edited):
    return [(change.old, change.new) for change in diff(tidy(original), tidy(edited))]


@pytest.mark.parametrize(
    ("original", "edited", "expected"),
    [
        ("It is 3*5=16 now.", "It is 3*5=15 now.", [("16", "15")]),
        ("We pay 1,200.50 today.", "We pay 1,200.75 today.", [("1,200.50", "1,200.75")]),
        (
            "The cat sat. It is big.",
            "The cart sat. It is small.",
            [("cat", "cart"), ("big", "small")],
        ),
        ("一共有十六个苹果。", "一共有十五个苹果。", [("六", "五")]),
        ("It is not late.", "It is late.", [("not", "")]),
        ("She has 3. She has 4. She has 5.", "She has 3. She has 5.", [("She has 4.", "")]),
        ("We add.", "We add. Then halve.", [("", "Then halve.")]),
        ("1. Add.\n2. Tax it.\n3. Halve.", "1. Add.\n2. Halve.", [("2. Tax it.", "")]),
        ("16. That is all.", "15. That is all.", [("16", "15")]),
        ("```\nif a:\n  b\nc\n```", "```\nif a:\n  b\n  c\n```", [("\n", "\n  ")]),
        ("Run `rm build/tmp` now.", "Run `rm build /tmp` now.", [("", " ")]),
        (
            "We gain.\n14. That is left.",
            "We lose.\n13. That is left.",
            [("gain", "lose"), ("14", "13")],
        ),
        ("It is 16. So 15 go. End.", "It is 15.", [("16", "15"), ("So 15 go. End.", "")]),
    ],
)
def test_changes_are_words_or_whole_steps(original, edited, expected):
    assert changes(original, edited) == expected


@pytest.mark.parametrize(
    "saved",
    [
        "Café is open.\r\nWe add 3 and 5.\r\n",
        "\ufeffCafé is open.  \nWe add 3 and 5.\t\n\n",
        "Cafe\u0301 is open.\rWe\u00a0add  3 and 5.",
        "Café is open. We add 3\nand 5.",
    ],
)
def test_what_a_text_box_does_is_no_edit(saved):
    assert changes("Café is open.\nWe add 3 and 5.", saved) == []


TEXTS = st.lists(
    st.sampled_from(
        ["a", "Be", "12", " ", " ", ". ", "\n", "$", "```", "好", "*", "\ud83d", "=", "- "]
    ),
    max_size=30,
).map(lambda pieces: tidy("".join(pieces)))


@given(TEXTS, TEXTS)
def test_applying_the_changes_gives_the_edited_text(original, edited):
    rebuilt, position = "", 0
    for change in diff(original, edited):
        assert original[change.old_start :].startswith(change.old)
        assert edited[change.start : change.end] == change.new
        rebuilt += original[position : change.old_start] + change.new
        position = change.old_start + len(change.old)
    rebuilt += original[position:]

    def unnumbered(text):
        return "".join("".join(words_of(text)).split()).translate(str.maketrans("", "", "12.*-"))

    assert unnumbered(rebuilt) == unnumbered(edited)


def test_few_edits_in_a_long_trace_are_found_exactly():
    generator = random.Random(0)
    steps = [f"Then we add {generator.randrange(999)} to the pile." for _ in range(7000)]
    edited = [
        step.replace("add", "lose") if i % 1000 == 5 else step for i, step in enumerate(steps)
    ]
    assert changes(" ".join(steps), " ".join(edited)) == [("add", "lose")] * 7
