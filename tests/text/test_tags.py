import itertools
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.traces import split
from cotgate.testing import every_split, random_split
from cotgate.text.tags import ScanOptions, TagScanner, split_thinking

FRAGMENTS = ["<think>", "</think>", "<", "</", "<th", "ink>", "think", ">", " ", "\n", "a", "思"]
MORE = [*FRAGMENTS, "[THINK]", "[/THINK]", "<speak>", "</speak>", "```", "`", '"', '{"', "\\", "."]
MORE += ["```\n<think>", "\n</think>\n", "Wait", ",", "x" * 249]
MORE += ["<think", "</ think", ' a="b"', "/"]
MORE += ["<thought", "</thought>", " tag", "<|end|>", "<|start|>assistant", "<|channel|>analysis"]
ANALYSIS, FINAL = "<|channel|>analysis<|message|>", "<|start|>assistant<|channel|>final<|message|>"
SPEAK = ("<speak>", "</speak>")
texts = st.lists(st.sampled_from(FRAGMENTS), max_size=14).map("".join)


def scan(pieces, cut=False, in_field="", **options):
    scanner = TagScanner(**options)
    scanner.follow(in_field)
    found = [segment for piece in pieces for segment in scanner.feed(piece)]
    runs = itertools.groupby(found + scanner.flush(cut=cut), lambda segment: segment.kind)
    return [(kind, "".join(segment.text for segment in run)) for kind, run in runs]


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
        ("auto", "<think>a</think>So<think>b</think>.", "ab", "So."),
        ("auto", "<think>No </think> yet.</think>So.", "No </think> yet.", "So."),
        ("auto", "[THINK]a[/THINK]So.", "a", "So."),
        ("auto", "a</seed:think>So.", "a", "So."),
        ("auto", "<|channel>thought\na<channel|>So.", "\na", "So."),
        ("auto", f"{ANALYSIS}a<|end|>{FINAL}So.<|return|>", "a", "So."),
        ("auto", "So.<|end|>", "", "So.<|end|>"),
        ("auto", "Here is my thought process: a", "", "Here is my thought process: a"),
        ("auto", "<think >a</think\n>So.", "a", "So."),
        ("auto", '< Think mode="slow" n=2>a< / think >So.', "a", "So."),
        ("auto", "a</think >So.", "a", "So."),
        ("auto", '<think a="b"/>So.', "", '<think a="b"/>So.'),
        ("auto", "<thinking of you>So.", "", "<thinking of you>So."),
        ("auto", "<thought-list>So.", "", "<thought-list>So."),
        ("auto", "```\n<think>a</think>\n```\nSo.", "a", "\nSo."),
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
    assert split_thinking(text) == ("", text)


@given(
    st.lists(st.sampled_from(MORE), max_size=20).map("".join),
    st.sampled_from([False, True, None]),
    st.none()
    | st.builds(ScanOptions, *[st.booleans()] * 3, st.none(), st.sampled_from([(), SPEAK])),
    st.booleans(),
    st.sampled_from(["", "Hm.\n"]),
)
def test_nothing_is_lost_and_the_chunks_do_not_matter(text, opened, care, cut, in_field):
    options = {"opened": opened, "options": care, "in_field": in_field if care else ""}
    whole = scan([text], cut, **options)
    assert "".join(run for _, run in whole) == text
    for pieces in (text, random_split(text, 0, longest=5)):
        assert scan(pieces, cut, **options) == whole


def test_a_flood_of_marks_is_not_read_to_its_end():
    assert set(answer := split_thinking("<think>a</think>b" * 5000)[1]) == {"b"}
    assert len(answer) <= 2048


@given(texts, st.integers())
def test_scanner_never_keeps_more_than_part_of_a_tag(text, seed):
    scanner, fed, released = TagScanner(), 0, 0
    for piece in random_split(text * 5, seed):
        fed += len(piece)
        released += sum(len(segment.text) for segment in scanner.feed(piece))
        assert fed - released <= len("< /think>") + 8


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
