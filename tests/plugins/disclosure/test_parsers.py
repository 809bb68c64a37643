import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotgate.testing import random_split
from cotgate.text import claimed_figures, grounded_values, is_stalling
from cotgate_plugins.disclosure.blocks import BlockScanner, Grammar
from cotgate_plugins.disclosure.sentences import Clauses, Sentences
from cotgate_plugins.disclosure.settings import Tags

GRAMMAR = Grammar(Tags())
MARKUP = ["<think>", "</think>", "<speak>", "</speak>", "<", "</", "<thi", "`", '"', "\\", "{", "a"]
MARKUP += [" ", " tag", "}", '{"']
PROSE = [*'.!?"”)*。」\n\r :`a7', "Dr.", "```", "$$", "\\[", "\\]", "1. ", "So it is"]


def texts(parts):
    return st.lists(st.sampled_from(parts), max_size=30).map("".join)


def scanned(pieces, **options):
    scanner = BlockScanner(GRAMMAR, **options)
    found = [p for piece in pieces for p in scanner.feed(piece)] + scanner.flush(cut=False)
    runs = itertools.groupby(found, lambda piece: (piece.place, bool(piece.tag)))
    return [(*kind, "".join(piece.text for piece in run)) for kind, run in runs]


def cut(splitter, pieces):
    return [part for piece in pieces for part in splitter.feed(piece)] + [splitter.flush()]


@given(texts(MARKUP), st.integers(0, 99), st.booleans())
def test_blocks_lose_nothing_and_do_not_depend_on_the_chunks(text, seed, as_json):
    whole = scanned([text], json=as_json)
    assert "".join(run[2] for run in whole) == text
    assert scanned(text, json=as_json) == whole
    assert scanned(random_split(text, seed, 5), json=as_json) == whole


@given(st.text(max_size=20))
def test_tags_in_a_json_string_are_text(text):
    value = json.dumps({"note": f"{text}<think>{text}</speak>"})
    assert scanned(value, json=True) == [("untagged", False, value)]


@given(texts(PROSE), st.integers(0, 99), st.sampled_from([Clauses, Sentences]))
def test_sentences_lose_nothing_and_do_not_depend_on_the_chunks(text, seed, splitter):
    whole = cut(splitter(), [text])
    assert "".join(whole) == text
    assert cut(splitter(), text) == whole
    assert cut(splitter(), random_split(text, seed, 5)) == whole


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. Lee paid $3.50.", " That is 2 more, e.g. for tea.", "\nDone"],
        ["The steps are:\n1. Add 3.", "\n2. Halve it", "\n- Stop"],
        ["Run this:\n```py\nx = 1. \n\ny = 2\n```", "\nIt prints 3."],
        ["We get\n", "$$\na = 1. b = 2\n$$", "\nSo it holds."],
        ["Call `a. B` now.", ' She said "no."', " Then left."],
        ["共有18个。", "答案是9。"],
    ],
)
def test_where_sentences_end(sentences):
    found = cut(Sentences(), "".join(sentences))
    assert [s.strip() for s in found] == [s.strip() for s in sentences]


def supported(sentence, evidence):
    known = grounded_values(evidence)
    return all(
        any(set(r) <= known for r in figure.readings) for figure in claimed_figures(sentence)
    )


@pytest.mark.parametrize(
    ("sentence", "evidence", "expected"),
    [
        ("It costs $1,200.00.", "so 1200 in all", True),
        ("She has 18.", "she has 180 or 1.8, or 1 and 8", False),
        ("She eats 3.", "She eats three eggs", True),
        ("She has twenty-five.", "20 + 5", False),
        ("She has twenty-five.", "20 + 5 = 25", True),
        ("One of them is third.", "", True),
        ("That is 25%.", "a share of 0.25", True),
        ("That is 0.5.", "1/2 of it", True),
        ("That is 9.", "it is 18/2", False),
        ("About 3.33.", "10 / 3 = 3.3333", True),
        ("About 3.", "10 / 4 = 2.5", False),
        ("A loss of 5.", "the change is -5", True),
        ("It is -5.", "it is 5", False),
        ("2. Then add 4.", "add 4", True),
        ("It is 2.", "Step 2: think", False),
        ("It is 1,500,000.", "about 1.5 million", True),
        ("It is 7.\ud83d", "seven \ud83d", True),
        ("42.", "I have no idea.", False),
        ("It is 42.", "Six times seven is\n42.", True),
        ("Rs.500", "", False),
        ("USD500", "", False),
        ("It is zero.", "", False),
        ("It is $5k.", "5", False),
        ("It is $5k.", "5,000", True),
        ("Use 5 boxes for 15.", "3x5 is...15", True),
        ("At 100 and 200.", "the point (100,200)", True),
        ("It is 20 m^2.", "area 20", True),
        ("It is ７.", "it is 8", False),
    ],
)
def test_figures(sentence, evidence, expected):
    assert supported(sentence, evidence) is expected


@given(st.text(max_size=40) | texts([*"0123456789/.,-% ", "half", "ten", "\\frac{1}{2}", "\n"]))
def test_a_text_supports_its_own_figures(text):
    assert supported(text, text)


def test_a_long_text_is_cut_between_its_figures():
    assert grounded_values("1,234.5 or 2 million, " * 400) == {1234.5, 2_000_000}


def test_filler():
    stalling = ["Let me think.", "One moment, please.", "I'm still working on it...", "Sure!", "…"]
    stalling += ["Okay, let me check that this is right.", "Hmm, all right."]
    claims = [
        "No.",
        "A.",
        "It is good.",
        "If you have a fever, stay home.",
        "Working on it takes a day.",
        "Wait 5.",
        "Okay, so it is A.",
        "Well, that's right.",
        "Let me see: A.",
    ]
    assert [s for s in stalling + claims if is_stalling(s)] == stalling
