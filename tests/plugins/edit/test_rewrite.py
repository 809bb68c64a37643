import re

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from cotgate_plugins.edit.diff import diff
from cotgate_plugins.edit.drafts import tidy
from cotgate_plugins.edit.layout import Layout
from cotgate_plugins.edit.outcome import outcome
from cotgate_plugins.edit.rewrite import rewrite
from cotgate_plugins.edit.settings import EditSettings

QUESTION = "Ann has 3 bags of 5 apples. Two rot."


def layout_of(template):
    """The template has each change as {old|new}."""
    original, edited = (
        re.sub(r"\{([^{|}]*)\|([^{|}]*)\}", side, template) for side in (r"\1", r"\2")
    )
    return Layout(tidy(edited), diff(tidy(original), tidy(edited)))


def rewritten(template, **settings):
    return rewrite(layout_of(template), QUESTION, EditSettings(**settings)).text


WHOLE = (
    "Okay, let's see.\nAnn has 3 bags of 5 apples.\nThat is 3 * 5 = 15 apples.\n"
    "So that is 3 * 5 = 15 apples.\nShe {gains|loses} 2 of them.\nThat makes 17.\n"
    "## Result\nIt is 17."
)


def test_whole_pipeline():
    assert rewritten(WHOLE) == (
        "That is 3 * 5 = [?] apples.\nShe **loses** 2 of them.\n\nStill to do:\n## Result"
    )


@pytest.mark.parametrize(
    ("switch", "sign"),
    [("emphasis", "She loses"), ("prune", "Okay"), ("drop_outdated", "That makes"), ("mask", "15")],
)
def test_each_part_can_be_left_out(switch, sign):
    assert sign in rewritten(WHOLE, **{switch: False})
    assert sign not in rewritten(WHOLE)


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("It is {a|b}. It is red. It is {c|d}. Gone.", "It is **b**. It is red. It is **d**."),
        ("We add.{| Then halve it.}", "We add. **Then halve it.**"),
        ("It is {not |}late. Go.", "**It is late.**"),
        ("We add.\n{Then tax.\n|}Done.", "We add.\n**(A wrong step was removed here.)**"),
        ("It is {big|small}.{ So pay. Done.|}", "It is **small.**"),
        ("2. So 3 {+|*} 5 = 8 in all. Go.", "2. So **3 * 5 = [?]** in all."),
        ("So {5 + 3|4 * 2} = 8 in all.", "So **4 * 2 = 8** in all."),
        ("So 2x {-|+} 3 = 11.", "So **2x + 3 = 11.**"),
        ("So 7 + {9|8} = 3 (mod 12).", "So **7 + 8 = 3** (mod 12)."),
        ("So 1,5 * {3|2} = 3.", "So **1,5 * 2 = 3.**"),
        ("So 4 * {20|25} = $1.00.", "So **4 * 25 = $1.00.**"),
        (
            "Then double the result. Then double the result. {Go|Stop}.",
            "Then double the result. Then double the result. **Stop.**",
        ),
        ("{Tax takes 4. That leaves 11.|Nothing goes!} Done.", "**Nothing goes!**"),
        ("name" + "_" * 80 + "\n{Go|Stop}.", "name" + "_" * 80 + "\n**Stop.**"),
        ("So 10 {*|/} 3 = 3.33 each.", "So **10 / 3 = 3.33** each."),
        ("一共有{16|15}个苹果。所以是14个。", "一共有**15**个苹果。"),
        ("It is {a|b}.\n**Answer: yes**\n**17**", "It is **b**."),
    ],
)
def test_kinds_of_edit(template, expected):
    assert rewritten(template).replace("**.", ".**") == expected.replace("**.", ".**")


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("So 2*{3|4} is it.", "So **2*4** is it."),
        ("So $x = 2 + {3|4}$ holds.", "So **$x = 2 + 4$** holds."),
        ("So $ x = 7 $ and $ z = 2 \\cdot {9|8} $", "So $ x = 7 $ and **$ z = 2 \\cdot 8 $**"),
        ("Use ``a ` {b|c} d`` now.", "Use **``a ` c d``** now."),
        (
            "total = 41\navg = total / {n|count}",
            "total = 41\navg = total / count\n**(The block above was corrected.)**",
        ),
        ("Call `f(a, {1|2}, b)` now.", "Call **`f(a, 2, b)`** now."),
        ("So 2**{3|4} is it.", "So 2**4 is it. **(corrected)**"),
        (
            "It is **very {big|small} indeed** now.",
            "It is **very small indeed** now. **(corrected)**",
        ),
        (
            "```\nx = 7\ny = {8|9}\n```",
            "```\nx = 7\ny = 9\n```\n**(The block above was corrected.)**",
        ),
        ("$$\n7 + {8|9}\n$$", "$$\n7 + 9\n$$\n**(The block above was corrected.)**"),
        (
            "def f(a):\n    b = 7\n    b = 7\n    return b {+|-} 9",
            "def f(a):\n    b = 7\n    b = 7\n    return b - 9\n"
            "**(The block above was corrected.)**",
        ),
    ],
)
def test_bold_marks_never_enter_code_or_maths(template, expected):
    assert rewritten(template) == expected


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        ("She has 3 and two, so 41.", "She has 3 and two, so [?]."),
        ("She has 2 and 77.", None),
        ("It is 3 * 60 = 180, or $1,200.50.", "It is 3 * 60 = [?], or $[?]."),
        ("We get 40. Then 5-40 is it.", "We get [?]. Then 5-40 is it."),
        ("See $y = 41$, `z = 42` and \\(43\\).", None),
        ("Step 4: On the 21st at 10:30, x^7 of H2O in v1.8.9.", None),
        ("There are 60 minutes in an hour, as of March 15, 2024.", None),
        ("```\nn = 41\n```", None),
    ],
)
def test_masks_spare_what_was_typed_given_or_not_worked_out(before, expected):
    assert (
        rewritten(f"{before}\nIt is {{70|77}} now.") == f"{expected or before}\nIt is **77** now."
    )


def test_numbers_spelt_in_the_question_are_not_masked():
    layout = layout_of("We have 30 and 25 and 4.\n{Go|Stop}.")
    feedback = rewrite(layout, "Take thirty, twenty-five and four.", EditSettings())
    assert feedback.text.startswith("We have 30 and 25 and 4.")


PIECES = ["So", "12", "7", "*", "**", "=", "+", "$", "`", "\n```\n", ".", "\n", "好", "- ", "Okay."]
TEXTS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map(" ".join)


@given(TEXTS, TEXTS, TEXTS, TEXTS)
def test_what_was_typed_survives_word_for_word(before, old, new, after):
    original, edited = (tidy(f"{before} {middle} {after}") for middle in (old, new))
    assume(changes := diff(original, edited))
    layout = Layout(edited, changes)
    text = rewrite(layout, QUESTION, EditSettings()).text
    for change in changes:
        for step in filter(None, map(str.strip, change.new.splitlines())):
            for word in step.split():
                assert word.replace("*", "") in text.replace("*", "")
    assert outcome(layout, QUESTION, after) in ("kept", "reverted", "unclear")


@pytest.mark.parametrize(
    ("template", "reply", "expected"),
    [
        ("3 * 5 = {16|15} in all. So 14.", "15 - 2 = 13", "kept"),
        ("3 * 5 = {16|15} in all. So 14.", "No, 16 - 2 = 14", "reverted"),
        ("3 * 5 = {16|15} in all. So 14.", "It is 15, not 16.", "unclear"),
        ("3 * 5 = {16|15} in all. So 14.", "15. Take two.\n16. It is 13.", "unclear"),
        ("Take {5|4} away.", "Of the 5 in a bag, 1 is left.", "unclear"),
        ("It reads as {positive|negative}.", "The answer is negative.", "kept"),
        ("It reads as {positive|negative}.", "Positive.", "reverted"),
        ("It reads as {positive|negative}.", "It is negative, not positive.", "kept"),
        ("So 3 {+|*} 5 = 8 apples.", " 8 apples", "reverted"),
        ("So 3 {+|*} 5 = 8 apples.", " 15 apples", "kept"),
        ("So y = {|-}7.", "Then 2y is twice 7.", "reverted"),
        ("So y = {|-}7.", "Then 2y is twice -7.", "kept"),
        ("The total is 15{ + 5|}.", "The total is 15 + 5 = 20", "reverted"),
        ("It is {|not }late.", "It is late, so we pay.", "reverted"),
        ("We have 15.\n{Tax takes 4.\n|}Done.", "Tax is 4, so 11.", "reverted"),
        ("We have 15.\n{Tax takes 4.\n|}Done.", "15 - 2 = 13", "kept"),
    ],
)
def test_outcome(template, reply, expected):
    assert outcome(layout_of(template), QUESTION, reply) == expected
