import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotgate.testing import random_split
from cotgate_plugins.beliefs import casino
from cotgate_plugins.beliefs.hypotheses import Hypotheses
from cotgate_plugins.beliefs.posterior import as_lines, read_posterior
from cotgate_plugins.beliefs.tags import NAMES, TagExtractor

KNOWN = Hypotheses.of(["water", "food"])
SECRET_TAGS = NAMES[:3]


def read(text, known=KNOWN):
    return read_posterior(text, known, 0.1)


def texts(parts, size=25):
    return st.lists(st.sampled_from(parts), max_size=size).map("".join)


@pytest.mark.parametrize(
    "text",
    [
        "p(water)=0.8\np(food)=0.2",
        "P(WATER) = .8\r\nP(Food) = 2e-1",
        '{"water": 0.8, "food": 0.2}',
        '```json\n{"posterior": {"Water": "80%", "Food": "20%"}}\n```',
        "{'water': 0.8, 'food': 0.2,}",
        '[{"hypothesis": "water", "p": 0.8}, {"hypothesis": "food", "p": 0.2}]',
        '[["water", 0.8], ["food", 0.2]]',
        "I think it's about 80% water and 20 percent food.",
        "Water is likeliest, at water 80%, but there is a 20% chance of food.",
        "water: 0,8; food: 0,2",
        "water=0,8, food=0,2",
        "water=0.8,food=0.2",
        "water 0.8 food 0.2",
        '{"water": {"p": 0.8, "why": "not food"}, "food": {"p": 0.2, "why": "more like water"}}',
        '[{"h": "water", "p": 0.8, "why": "no food"}, {"h": "food", "p": 0.2, "why": "so"}]',
        "Turn 3:\n- water (wet, cold and clear): 0.8 (80%)\n- food (20%)",
        "p(water)=4/5=0.8 (no food mentioned)\nfood:\n  0.2",
        "water, 0.8\nfood, 0.2",
        "1. **water** - 4/5\n2. **food** - 1/5\nTotal: 1",
        "- water: 80\n- food: 20",
        "| h | p |\n|---|---|\n| water | 0.8 |\n| food | 0.2 |",
        "ｗａｔｅｒ：８０％，food：20％",
    ],
)
def test_the_ways_to_write_a_distribution(text):
    belief = read(text)
    assert belief.posterior == pytest.approx({"water": 0.8, "food": 0.2}), belief
    assert belief.stated_sum is None


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (" ", "missing"),
        ("mostly water", "unreadable"),
        ("[0.8, 0.2]", "unknown_hypothesis"),
        ("water: 1.2\nfood: -0.2", "negative"),
        ("water: 1.2\nfood: −0.2", "negative"),
        ('{"water": NaN, "food": 1}', "unreadable"),
        ('{"water": true, "food": 1}', "unreadable"),
        ("water: 1e999, food: 0", "unreadable"),
        ("water: 70-80%, food: 20%", "unreadable"),
        ("not water: 0.8, food: 0.2", "unreadable"),
        ("water 95%, the rest food", "unreadable"),
        ("p(no water)=0.9\np(food)=0.1", "unreadable"),
        ("p(not_water)=0.9\np(food)=0.1", "unreadable"),
        ("water: 0.8\nfood: –0.2", "negative"),
        ("water or food: 1", "unreadable"),
        ("wine: 0.05\nwater: 0.8\nfood: 0.15", "unknown_hypothesis"),
        ("water: 0.8\nfood: 0.2\nwater: 0.3", "conflicting"),
        ("water: 0.3, food: 0.2", "bad_sum"),
        ("water: 0, food: 0", "bad_sum"),
        ("water: 9000%, food: 1000%", "bad_sum"),
    ],
)
def test_what_is_unclear_is_invalid(text, reason):
    belief = read(text)
    assert (belief.posterior, belief.reason) == (None, reason)


def test_small_errors_are_mended_and_named():
    scaled, partial = read("water: 0.75, food: 0.2"), read('{"water": 1, "note": "no food"}')
    assert (scaled.stated_sum, scaled.posterior["food"]) == (0.95, pytest.approx(0.2 / 0.95))
    assert (partial.posterior, partial.omitted) == ({"water": 1, "food": 0}, ("food",))


@pytest.mark.parametrize(
    "names",
    [
        list(casino.ORDERINGS),
        ["1", "2", "10"],
        ["A", "B"],
        ["P1", "P10"],
        ["C", "C++", "C#"],
        ["refund", "no refund", "partial_refund"],
        ["billing, refunds", "terms and conditions"],
        ["水", "食物"],
    ],
)
@given(data=st.data())
def test_any_names_survive_a_round_trip(names, data):
    counts = data.draw(
        st.lists(st.integers(0, 9), min_size=len(names), max_size=len(names)).filter(any)
    )
    posterior = {name: count / sum(counts) for name, count in zip(names, counts, strict=True)}
    for text in (as_lines(posterior), json.dumps(posterior).lower()):
        assert read(text, Hypotheses.of(names)).posterior == pytest.approx(posterior, abs=1e-3)


LINE = st.tuples(
    st.sampled_from(["water", "food", "", "not food"]),
    st.sampled_from([": ", "=", " ", " -"]),
    st.sampled_from(["0", ".5", "0,52", "45", "50", "1", "1/2", "1/0", "5e-1", "1e-320", "nan"]),
    st.sampled_from(["\n", "%, ", " "]),
).map("".join)


@given(st.lists(LINE, max_size=3).map("".join) | st.text(max_size=30))
def test_a_valid_posterior_sums_to_one(text):
    belief = read(text)
    assert (belief.posterior is None) == bool(belief.reason)
    if belief.posterior:
        assert math.isclose(sum(belief.posterior.values()), 1)
        assert min(belief.posterior.values()) >= 0


def lifted(pieces, awaits_utterance, cut=False):
    extractor = TagExtractor(awaits_utterance=awaits_utterance)
    said = "".join(map(extractor.feed, pieces)) + extractor.flush(cut=cut)
    return said, [extractor.block(name) for name in SECRET_TAGS]


MARKUP = [f"<{s}{name}>" for name in NAMES for s in ("", "/")] + [
    "<",
    "<post",
    "</b>",
    "<posterior",
    "/>",
    "```",
    " ",
    "\n",
    "a" * 70,
]


@given(texts(MARKUP), st.integers(0, 99), st.booleans())
def test_the_result_is_the_same_at_every_split(text, seed, awaits_utterance):
    whole = lifted([text], awaits_utterance)
    assert (
        lifted(text, awaits_utterance)
        == lifted(random_split(text, seed), awaits_utterance)
        == whole
    )


BLOCK = st.sampled_from(
    [f"<{name}>SECRET 0.5</{name}>" for name in (*SECRET_TAGS, "POSTERIOR")]
    + ["<utterance>hi</utterance>", "<selected_intent>SECRET", "<utterance>", "\n"]
)


@given(st.lists(BLOCK, max_size=6).map("".join), st.booleans(), st.data())
def test_no_tag_text_leaks_wherever_the_reply_is_cut(text, awaits_utterance, data):
    end = data.draw(st.integers(0, len(text)))
    assert set(lifted(text[:end], awaits_utterance, cut=True)[0]) <= set("hi\n")


@given(texts(["a", " ", "\n", "<b>", "<", "1 < 2", "<post"]), st.booleans())
def test_a_reply_with_no_tags_is_unchanged(text, awaits_utterance):
    assert lifted(text, awaits_utterance)[0] == text


@pytest.mark.parametrize(
    "text",
    [
        "<selected_content/>\nHello.",
        '<posterior format="json">{"water": 1}</posterior\n>Hello.',
        "```xml\n<posterior>water: 1</posterior>\n```\nHello.",
        "<selected_intent>refund</intent>Hello.",
    ],
)
def test_tags_as_models_botch_them(text):
    assert lifted(text, True)[0] == lifted([text], True)[0] == "Hello."


def test_a_reply_that_was_not_asked_for_tags_may_mention_them():
    text = '{"xml": "<utterance>hi</utterance>", "n": 1}'
    assert lifted(text, False)[0] == lifted([text], False)[0] == text


def test_a_denied_name_is_not_chosen():
    said = ["I say water.", "not water", "don't give water", "water or food"]
    assert [KNOWN.only_one_in(text) for text in said] == ["water", None, None, None]
