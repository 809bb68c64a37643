"""What GRPO rewards in an interleaved reply: its answer, its form, and early supported content."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from cotgate import grade
from cotgate.text import (
    CJK,
    Question,
    claimed_figures,
    find_decision,
    grounded_values,
    is_filler,
    is_pleasantry,
    is_stalling,
    normalise,
    split_steps,
    split_thinking,
)
from cotgate_plugins.train.examples import Example
from cotgate_plugins.train.trajectory import Round, Tags

# The other two together are worth less than the answer, so that accuracy is never traded for them.
_RIGHT, _WELL_FORMED, _EARLY = 1.0, 0.5, 0.25
_WORD = re.compile(rf"[{CJK}]|[^\W\d_]{{4,}}")
_STEM = 5
# Grammar, and talk about the task that would fit any question.
_EMPTY_STEMS = frozenset(
    word[:_STEM]
    for word in (
        "that this these those with from into have will would been were they them their there "
        "then than when which what also each thus about answer calculate careful determine final "
        "find first need next problem question result second solution solve step steps think"
    ).split()
)
_LEAST_SHARE_OF_WORDS_SEEN = 0.5
_LEAST_NEW_WORDS = 2

Kind = Literal["content", "known", "stray", "filler", "repeated", "unsupported"]


class RewardParts(NamedTuple):
    """`right` is None if there is no answer to compare with. `early` is from 0 to 1."""

    right: bool | None
    well_formed: bool
    early: float

    @property
    def reward(self) -> float:
        return _RIGHT * bool(self.right) + _WELL_FORMED * self.well_formed + _EARLY * self.early


def score(example: Example, tags: Tags, text: str, *, finished: bool = True) -> RewardParts:
    rounds, own = tags.rounds(text) if finished else [], tags.rounds(example.completion)
    answer = rounds[-1].said if rounds else split_thinking(text)[1] if finished else ""
    conversation = "\n".join(message["content"] for message in example.prompt)
    return RewardParts(
        _is_right(example, answer, own[-1].said),
        bool(rounds),
        earliness(conversation, rounds, own),
    )


def earliness(conversation: str, rounds: Sequence[Round], own: Sequence[Round]) -> float:
    """The share of the reasoning that was still to come at the first real update.

    It is 0 if any update is filler, a repeat or unsupported, or if the first news is not in the
    row's `own` reply: a model can support any stock opening by thinking it first. Reasoning beyond
    the length of the row's own does not count, so thinking on and on after an update gains nothing.
    """
    updates = list(_updates(conversation, rounds[:-1], "\n".join(each.said for each in own)))
    if any(kind in ("filler", "repeated", "unsupported") for _, kind in updates):
        return 0.0
    first, kind = next((update for update in updates if update[1] != "known"), (0, "known"))
    sizes = _substance(rounds)
    if kind != "content" or not (whole := min(sum(sizes), sum(_substance(own)))):
        return 0.0
    return max(0.0, 1 - sum(sizes[: first + 1]) / whole)


def _is_right(example: Example, answer: str, recorded: str) -> bool | None:
    """Without `expected`, the answer in the row's own reply stands for it."""
    question = "".join(example.asked[-1:])
    own = (
        None
        if example.expected
        else find_decision(recorded, Question(question, reply=recorded), reasoned=True)
    )
    if not (expected := own.text if own else example.expected):
        return None
    verdict = asyncio.run(grade(answer, expected, question, None))
    return None if verdict == "not_comparable" else verdict == "right"


def _updates(conversation: str, rounds: Sequence[Round], wanted: str) -> Iterator[tuple[int, Kind]]:
    """Each public sentence's round and kind.

    One that only restates the question is `known`. One whose news is not in `wanted` is `stray`.
    """
    wanted_values, wanted_words = grounded_values(wanted), _words(wanted)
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
            new_figures = [f for f in figures if not f.is_supported(asked_values.__contains__)]
            new_words = own & words - asked_words
            if any(test(sentence.strip()) for test in (is_filler, is_stalling, is_pleasantry)):
                yield number, "filler"
            elif bare in said:
                yield number, "repeated"
            elif not (has_figures and has_words):
                yield number, "unsupported"
            elif new_figures:
                is_wanted = all(f.is_supported(wanted_values.__contains__) for f in new_figures)
                yield number, "content" if is_wanted else "stray"
            elif len(new_words) >= _LEAST_NEW_WORDS:
                is_wanted = len(new_words & wanted_words) >= _LEAST_NEW_WORDS
                yield number, "content" if is_wanted else "stray"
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
    return {word[:_STEM] for word in _WORD.findall(text.lower())} - _EMPTY_STEMS
