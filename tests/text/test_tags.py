import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.traces import split
from cotgate.testing import every_split, random_split
from cotgate.text.tags import TagScanner, split_at_bare_close

FRAGMENTS = ["<think>", "</think>", "<", "</", "<th", "ink>", "think", ">", " ", "\n", "a", "思"]
texts = st.lists(st.sampled_from(FRAGMENTS), max_size=14).map("".join)


def scan(pieces, opened=False):
    scanner = TagScanner(opened=opened)
    return [segment for piece in pieces for segment in scanner.feed(piece)] + scanner.flush()


def by_definition(text, opened):
    body = text.lstrip()
    space = text.removesuffix(body)
    if not (opened or body.startswith("<think>")):
        return "", text
    reasoning, _, answer = body.removeprefix("<think>").partition("</think>")
    return (space + reasoning, answer) if opened else (reasoning, space + answer)


@pytest.mark.parametrize(
    ("mode", "text", "reasoning", "answer"),
    [
        ("auto", "<think>a < b</think>So.", "a < b", "So."),
        ("auto", "<think>cut short </thi", "cut short </thi", ""),
        ("auto", "Write <think>x</think> so.", "", "Write <think>x</think> so."),
        ("auto", "<think>a</think>Use </think> to close.", "a", "Use </think> to close."),
        ("auto", "hm\n</think>\n\nSo.", "hm\n", "\n\nSo."),
        ("auto", "a b.</think>So.", "a b.", "So."),
        ("auto", "a ``` b. </think>\nSo.", "a ``` b. ", "\nSo."),
        ("auto", "<thin", "", "<thin"),
        ("tags", "hm\n</think>\nSo.", "", "hm\n</think>\nSo."),
        ("open_tags", "hm</think>So.", "hm", "So."),
        ("open_tags", "<think>hm</think>So.", "hm", "So."),
        ("open_tags", "never closed", "never closed", ""),
        ("none", "<think>a</think>b", "", "<think>a</think>b"),
    ],
)
def test_reasoning_is_found_at_every_split_point(mode, text, reasoning, answer):
    for pieces in every_split(text):
        assert split(pieces, mode) == (reasoning, answer)


@pytest.mark.parametrize(
    "text",
    ["End it with `</think>`.", "The tag </think> ends it.", "Like so:\n```\n</think>\n```\nDone."],
)
def test_quoted_closing_tag_is_not_taken_for_reasoning(text):
    assert split_at_bare_close(text) is None


@given(texts, st.integers(), st.booleans())
def test_any_chunking_gives_the_defined_split_and_loses_nothing(text, seed, opened):
    pieces = random_split(text, seed, longest=5)
    assert "".join(segment.text for segment in scan(pieces, opened)) == text
    assert split(pieces, "open_tags" if opened else "tags") == by_definition(text, opened)


@given(texts, st.integers())
def test_scanner_never_keeps_more_than_part_of_a_tag(text, seed):
    scanner, fed, released = TagScanner(), 0, 0
    for piece in random_split(text * 5, seed):
        fed += len(piece)
        released += sum(len(segment.text) for segment in scanner.feed(piece))
        assert fed - released < len("</think>")


def test_work_grows_in_step_with_the_trace():
    def calls_for(repeats):
        pieces = random_split("<think>" + "a <b </th " * repeats + "</think>done", 1)
        count = 0

        def profiler(*_):
            nonlocal count
            count += 1

        sys.setprofile(profiler)
        split(pieces, "auto")
        sys.setprofile(None)
        return count

    assert calls_for(2000) < 11 * calls_for(200)
