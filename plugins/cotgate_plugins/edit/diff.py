"""What a person changed: Myers' diff by step, and then by word within the steps that differ."""

import itertools
import re
import time
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cotgate.text import SPACED_LETTER, differences, split_marker, split_steps

_WORD = re.compile(rf"\d+(?:[.,]\d+)*|{SPACED_LETTER}+(?:['’]{SPACED_LETTER}+)?|\S")
_WORD_OR_SPACE = re.compile(rf"\s+|{_WORD.pattern}")
_CODE = re.compile(r"`.*`|~~~.*~~~|```.*", re.DOTALL)
# Past these the changes are coarser, down to whole steps, but still true of the two texts.
_SECONDS_FOR_STEPS, _SECONDS_FOR_WORDS = 0.1, 0.15
_LOOK_AHEAD = 4
_ALIKE = 0.5

Hunk = tuple[range, range]


class Step(NamedTuple):
    """`text` includes the white space after the step."""

    start: int
    text: str

    @property
    def end(self) -> int:
        return self.start + len(self.text.rstrip())


class Change(NamedTuple):
    """`new` stands at `start` in the edited text. `old_step` is the text around `old`.

    With `whole_steps`, steps were taken out and nothing was put in their place.
    """

    old: str
    new: str
    start: int
    old_start: int
    old_step: str
    whole_steps: bool = False

    @property
    def end(self) -> int:
        return self.start + len(self.new)


def steps_of(text: str) -> list[Step]:
    texts = split_steps(text)
    starts = itertools.accumulate(map(len, texts), initial=len(text) - len(text.lstrip()))
    return list(map(Step, starts, texts))


def words_of(text: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(unicodedata.normalize("NFC", text)))


def diff(original: str, edited: str) -> list[Change]:
    """Renumbering a list is a change only if there is no other."""
    old, new = steps_of(original), steps_of(edited)
    for numbering in (False, True):
        keys = [_keys(steps, numbering) for steps in (old, new)]
        hunks = differences(keys[0], keys[1], _SECONDS_FOR_STEPS)
        groups = [group for hunk in hunks for group in _matched(keys[0], keys[1], hunk)]
        changes: list[Change] = []
        deadline = time.time() + _SECONDS_FOR_WORDS
        for gone, come in groups:
            sides = _joined(old, gone, len(original)), _joined(new, come, len(edited))
            changes += _changes(*sides, deadline)
        if changes:
            return changes
    return []


def _tokens(text: str) -> list[re.Match[str]]:
    """White space is no word, except in code."""
    start, end = code.span() if (code := _CODE.search(text)) else (0, 0)
    before, after = _WORD.finditer(text, 0, start), _WORD.finditer(text, end)
    return [*before, *_WORD_OR_SPACE.finditer(text, start, end), *after]


def _comparable(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFC", text).replace("\xa0", " ")


def _keys(steps: Sequence[Step], numbering: bool) -> list[tuple[str, ...]]:
    """A number that opens a step may be a result, unless its neighbour opens another step."""
    parts = [split_marker(step.text.rstrip()) for step in steps]
    numbers = [re.search(r"\d{1,9}", marker) if body else None for marker, body in parts]
    listed = {0, *(int(number[0]) for number in numbers if number)}
    keys = []
    for (marker, body), number in zip(parts, numbers, strict=True):
        in_list = number and not numbering and listed & {int(number[0]) - 1, int(number[0]) + 1}
        text = _comparable(body if in_list else marker + body)
        has_code = "`" in text or "~~~" in text
        keys.append(
            tuple([token[0] for token in _tokens(text)] if has_code else _WORD.findall(text))
        )
    return keys


def _matched(
    old: Sequence[tuple[str, ...]], new: Sequence[tuple[str, ...]], hunk: Hunk
) -> Iterator[Hunk]:
    """Each step beside the one that it was made from, so no word is matched to a far-off step."""
    gone, come = hunk
    if [word for i in gone for word in old[i]] == [word for i in come for word in new[i]]:
        return  # Only the line breaks moved.
    old_at, new_at = gone.start, come.start
    for place in come:
        ahead = range(old_at, min(old_at + _LOOK_AHEAD + place - new_at, gone.stop))[
            -_LOOK_AHEAD * 2 :
        ]
        likeness, source = max(((_likeness(old[i], new[place]), -i) for i in ahead), default=(0, 0))
        if likeness >= _ALIKE:
            yield from _unmatched(range(old_at, -source), range(new_at, place))
            old_at, new_at = 1 - source, place + 1
            if old[-source] != new[place]:
                yield range(-source, old_at), range(place, new_at)
    yield from _unmatched(range(old_at, gone.stop), range(new_at, come.stop))


def _unmatched(gone: range, come: range) -> Iterator[Hunk]:
    if come:
        yield gone[: len(come)], come
    if len(gone) > len(come):
        yield gone[len(come) :], range(come.stop, come.stop)


def _likeness(first: Sequence[str], second: Sequence[str]) -> float:
    ours, theirs = set(first), set(second)
    return 2 * len(ours & theirs) / (len(ours) + len(theirs))


def _joined(steps: Sequence[Step], places: range, length: int) -> Step:
    start = steps[places.start].start if places.start < len(steps) else length
    return Step(start, "".join(steps[place].text for place in places).rstrip())


def _changes(old: Step, new: Step, deadline: float) -> Iterator[Change]:
    if not (old.text and new.text) or time.time() > deadline:
        yield Change(old.text, new.text, new.start, old.start, old.text, not new.text)
        return
    theirs, ours = _tokens(old.text), _tokens(new.text)
    keys = [[_comparable(word[0]) for word in found] for found in (theirs, ours)]
    for gone, come in differences(keys[0], keys[1], deadline - time.time()):
        (old_from, old_to), (start, end) = _span(theirs, gone), _span(ours, come)
        before, after = old.text[old_from:old_to], new.text[start:end]
        yield Change(before, after, new.start + start, old.start + old_from, old.text)


def _span(words: Sequence[re.Match[str]], places: range) -> tuple[int, int]:
    if places:
        return words[places[0]].start(), words[places[-1]].end()
    at = words[places.start - 1].end() if places.start else 0
    return at, at
