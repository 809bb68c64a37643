"""What GRPO rewards in an interleaved reply: its answer, its form, and early supported content."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from cotgate import (
    claimed_figures,
    find_answer,
    grade,
    grounded_values,
    is_filler,
    is_pleasantry,
    normalise,
    says_nothing,
    split_steps,
    split_thinking,
)
from cotgate_plugins.train.lessons import Lesson
from cotgate_plugins.train.trajectory import Round, Tags

# The other two together are worth less than the answer, so that accuracy is never traded for them.
_RIGHT, _WELL_FORMED, _EARLY = 1.0, 0.5, 0.25
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\d_]{4,}")
_STEM = 5
_GRAMMAR = frozenset(
    "that this these those with from into have will would been were they them their there then "
    "than when which what also each therefore thus".split()
)
_LEAST_SHARE_OF_WORDS_SEEN = 0.5
_LEAST_NEW_WORDS = 2

Kind = Literal["content", "known", "filler", "repeated", "unsupported"]


class Marks(NamedTuple):
    """`right` is None if there is no answer to compare with. `early` is from 0 to 1."""

    right: bool | None
    well_formed: bool
    early: float

    @property
    def reward(self) -> float:
        return _RIGHT * bool(self.right) + _WELL_FORMED * self.well_formed + _EARLY * self.early


def mark(lesson: Lesson, tags: Tags, text: str, *, finished: bool = True) -> Marks:
    rounds, own = tags.rounds(text) if finished else [], tags.rounds(lesson.completion)
    answer = rounds[-1].said if rounds else split_thinking(text)[1] if finished else ""
    conversation = "\n".join(message["content"] for message in lesson.prompt)
    return Marks(
        _is_right(lesson, answer, own[-1].said),
        bool(rounds),
        earliness(conversation, rounds, sum(_substance(own))),
    )


def earliness(conversation: str, rounds: Sequence[Round], usual_size: int) -> float:
    """The share of the reasoning that was still to come at the first real update.

    It is 0 if any update is filler, a repeat or unsupported. Reasoning beyond `usual_size`
    characters does not count, so a model gains nothing by thinking on and on after one update.
    """
    updates = list(_updates(conversation, rounds[:-1]))
    if any(kind in ("filler", "repeated", "unsupported") for _, kind in updates):
        return 0.0
    first = next((number for number, kind in updates if kind == "content"), None)
    sizes = _substance(rounds)
    if first is None or not (whole := min(sum(sizes), usual_size)):
        return 0.0
    return max(0.0, 1 - sum(sizes[: first + 1]) / whole)


def _is_right(lesson: Lesson, answer: str, recorded: str) -> bool | None:
    """Without `expected`, the answer in the row's own reply stands for it."""
    question = "".join(lesson.asked[-1:])
    own = None if lesson.expected else find_answer(recorded, question)
    if not (expected := own.value if own else lesson.expected):
        return None
    verdict = asyncio.run(grade(answer, expected, question, None))
    return None if verdict == "not_comparable" else verdict == "right"


def _updates(conversation: str, rounds: Sequence[Round]) -> Iterator[tuple[int, Kind]]:
    """Each public sentence's round and kind. One that only restates the question is `known`."""
    asked_values, asked_words = grounded_values(conversation), _words(conversation)
    values, words = set(asked_values), set(asked_words)
    said: set[str] = set()
    for number, (thought, speech) in enumerate(rounds):
        values |= grounded_values(thought)
        words |= _words(thought)
        for sentence in split_steps(speech):
            figures, own, bare = claimed_figures(sentence), _words(sentence), normalise(sentence)
            has_figures = all(figure.is_supported(values.__contains__) for figure in figures)
            has_words = len(own & words) >= _LEAST_SHARE_OF_WORDS_SEEN * len(own)
            worked_out = not all(f.is_supported(asked_values.__contains__) for f in figures)
            if not bare or says_nothing(sentence.strip()) or is_pleasantry(sentence.strip()):
                yield number, "filler"
            elif bare in said:
                yield number, "repeated"
            elif not (has_figures and has_words):
                yield number, "unsupported"
            elif worked_out or len(own & words - asked_words) >= _LEAST_NEW_WORDS:
                yield number, "content"
            else:
                yield number, "known"
            said.add(bare)


def _substance(rounds: Sequence[Round]) -> list[int]:
    """The size of each thought, without its filler and the steps that came before."""
    seen: set[str] = set()
    sizes = []
    for thought, _ in rounds:
        steps = {normalise(step) for step in split_steps(thought) if not is_filler(step)} - seen
        seen |= steps
        sizes.append(sum(map(len, steps)))
    return sizes


def _words(text: str) -> set[str]:
    return {word[:_STEM] for word in _WORD.findall(text.lower()) if word not in _GRAMMAR}
