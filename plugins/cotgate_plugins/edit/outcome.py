"""Whether the model kept a correction or went back to the old value, as far as rules can tell."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Literal

from cotgate.text import find_numbers, named_labels, split_marker
from cotgate_plugins.edit.diff import Change, words_of
from cotgate_plugins.edit.layout import Layout
from cotgate_plugins.edit.masking import numbers_in

Outcome = Literal["kept", "reverted", "unclear"]
LABELS = ("kept", "reverted", "unclear")
_SHORT_PHRASE = 3
_MOST_JUDGED = 50

Seen = tuple[bool, bool]


def outcome(layout: Layout, question: str, added: str) -> Outcome:
    """`added` is what the model wrote after the edit. Naming both values is `unclear`."""
    reply = _Reply(added, question, layout.text[: layout.valid_until])
    by_step: dict[tuple[int, bool], list[Change]] = {}
    for change in layout.changes:
        place = layout.places(change.start, change.end)[0]
        by_step.setdefault((place, change.whole_steps), []).append(change)
    seen = [
        reply.shows(changes, "" if deleted else layout.steps[place].text)
        for (place, deleted), changes in list(by_step.items())[-_MOST_JUDGED:]
    ]
    if stale := layout.stale:
        seen[-1] = reply.has_number(stale.true), reply.has_number(stale.stated)
    if (False, True) in seen:
        return "reverted"
    return "kept" if (True, False) in seen and (True, True) not in seen else "unclear"


class _Reply:
    def __init__(self, text: str, question: str, standing: str) -> None:
        self._text = text
        self._words = _phrase(text)
        self._numbers = numbers_in("\n".join(split_marker(x)[1] for x in text.splitlines()))
        self._given = numbers_in(question)
        self._standing = numbers_in(standing)

    def shows(self, changes: Sequence[Change], new_step: str) -> Seen:
        """Whether it has the new version, and whether it has the old one."""
        old_step = changes[0].old_step
        old, new = (numbers_in(split_marker(step)[1]) for step in (old_step, new_step))
        # A number that the question or the corrected text holds may come back for other reasons.
        gone, come = old - self._given - self._standing, new - old - self._given
        has_old, has_new = self._has(old_step), self._has(new_step)
        if has_old and has_new:
            # One version may hold the other, and then only the longer says anything.
            was, now = (_phrase(step.rstrip(" \n.。")) for step in (old_step, new_step))
            has_old, has_new = was not in now, now not in was
        if old == new and (signed := _signed(old_step) - _signed(new_step)):
            flipped = _signed(new_step) - _signed(old_step)
            return bool(flipped & _signed(self._text)), bool(signed & _signed(self._text))
        if gone or come:
            went_back = has_old or bool(gone & self._numbers)
            stays_out = not new_step and not went_back and bool(self._numbers)
            return has_new or stays_out or bool(come & self._numbers), went_back
        if has_old or has_new:
            return has_new, has_old
        swaps = [c for c in changes if _is_short(c.old) and _is_short(c.new)]
        return (
            any(named_labels(self._text, [change.new]) for change in swaps),
            any(named_labels(self._text, [change.old]) for change in swaps),
        )

    def has_number(self, value: Fraction) -> bool:
        return abs(value) in self._numbers - self._given

    def _has(self, step: str) -> bool:
        phrase = _phrase(split_marker(step)[1].rstrip(" \n.。"))
        return bool(phrase.strip()) and phrase in self._words


def _signed(text: str) -> set[Fraction]:
    return {number.value for number in find_numbers(text)}


def _phrase(text: str) -> str:
    return f" {' '.join(words_of(text.replace('**', '').casefold()))} "


def _is_short(text: str) -> bool:
    """A word or two that say something: "is" and "a" turn up in any reply."""
    letters = sum(1 if c.isascii() else 2 for c in text if c.isalpha())
    return len(text.split()) <= _SHORT_PHRASE and letters > _SHORT_PHRASE
