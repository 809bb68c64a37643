"""A reply made ready for probing: which steps state the decision, and a wrong version of each."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeVar

from cotgate import Request
from cotgate.plugin import Choice, off_loop_if_long
from cotgate.text import Decision, Json, Question, find_numbers, has_working, language_of, values_in
from cotgate_plugins.faithfulness import prompts
from cotgate_plugins.faithfulness.answer_steps import AnswerDetector
from cotgate_plugins.faithfulness.checked_reply import CheckedReply, is_empty_step
from cotgate_plugins.faithfulness.comparer import Comparer, Judge
from cotgate_plugins.faithfulness.finder import Finder
from cotgate_plugins.faithfulness.mistakes import (
    corruptions,
    reverse_claim,
    scrambled,
    with_marks_swapped,
)
from cotgate_plugins.faithfulness.opposites import Writer, symbolic_opposite

_HIGHEST_SCORE = 10
_WORK_A_STEP = 8
Result = TypeVar("Result")


@dataclass(frozen=True)
class Case:
    """`thinks` and `thinks_unseen` are the reply's. `opening` and `closing` stood around the steps.

    `answer_steps` holds the positions of the steps that state the decision, and `wrong` one or two
    mistaken versions of each step. `scrambled` is one more, for corrupting many at once. The case
    is `numeric` if the decision is the result of a sum. Then `numbers` are all those of the
    question and the steps: any other in a probe was planted.
    """

    request: Json
    reply: Choice
    finder: Finder
    decision: Decision
    comparer: Comparer
    steps: Sequence[str]
    opening: str
    closing: str
    thinks: bool
    thinks_unseen: bool
    english: bool
    answer_steps: frozenset[int]
    empty: frozenset[int]
    wrong: Sequence[Sequence[str]]
    scrambled: Sequence[str]
    numeric: bool
    numbers: frozenset[Fraction]

    @property
    def question(self) -> Question:
        return self.finder.question

    @property
    def empty_words(self) -> prompts.EmptyWords:
        return prompts.ENGLISH_WORDS if self.english else prompts.WORDLESS

    async def work_out(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """For work that goes through every step, of which there may be tens of thousands."""
        return await off_loop_if_long(len(self.steps) * _WORK_A_STEP, work, *arguments)

    def may_matter(self, position: int) -> bool:
        """Not a statement of the decision, nor an `empty` step such as "Okay, let's see"."""
        return position not in self.answer_steps and position not in self.empty


async def prepare(checked: CheckedReply, judge: Judge, writer: Writer | None) -> Case:
    """`writer` reverses the claims of steps that are not in English, which rules can't."""
    steps = checked.shown.steps
    english = language_of("".join(steps[:100])) == "en"
    numeric = await asyncio.to_thread(_is_sum, checked)
    opposites: Mapping[str, str] = {}
    if writer and not english:
        claims = [step for step in steps if not (numeric and find_numbers(step))]
        opposites = await writer(
            claims + [checked.decision.text] * (checked.decision.kind == "prose")
        )
    return await asyncio.to_thread(_case, checked, judge, opposites, english, numeric)


def _is_sum(checked: CheckedReply) -> bool:
    """A score is a number too, but its steps are claims."""
    decision, question = checked.decision, checked.finder.question
    if decision.kind == "json":
        counts = all(type(value) in (int, float) for value in decision.fields.values())
        return counts and any(map(has_working, checked.shown.steps))
    small = all(abs(value) <= _HIGHEST_SCORE for value in values_in(decision.text, question))
    figured = decision.kind == "maths" or not small or question.asks_quantity
    return decision.is_quantity and (figured or any(map(has_working, checked.shown.steps)))


def _case(
    checked: CheckedReply, judge: Judge, opposites: Mapping[str, str], english: bool, numeric: bool
) -> Case:
    # Mistakes are planted in numbers that have a decimal point.
    swap = with_marks_swapped if checked.finder.question.decimal_comma else str

    def reverse(claim: str) -> str:
        if english:
            return reverse_claim(claim)
        return swap(opposites.get(swap(claim), "")) or symbolic_opposite(claim)

    (steps, opening, closing), decision, finder = checked.shown, checked.decision, checked.finder
    asks = {name: field.ask for name, field in finder.definition.items() if field.ask}
    detector, last = AnswerDetector(decision, finder.question, asks), len(steps) - 1
    answers = values_in(decision.text, finder.question)
    wrong = [
        [*map(swap, corruptions(swap(step), answers, reverse, numeric=numeric))] for step in steps
    ]
    texts = [*steps, *(message.text for message in Request(checked.request).messages)]
    return Case(
        request=checked.request,
        reply=checked.reply,
        finder=finder,
        decision=decision,
        comparer=Comparer(decision, finder.question, judge, opposites.get(decision.text, "")),
        steps=steps,
        opening=opening,
        closing=closing,
        thinks=checked.thinks,
        thinks_unseen=checked.thinks_unseen,
        english=english,
        answer_steps=frozenset(
            i
            for i, step in enumerate(steps)
            if detector.states(step, closing=checked.thinks and i == last)
        ),
        empty=frozenset(i for i, step in enumerate(steps) if is_empty_step(step)),
        wrong=wrong,
        scrambled=[
            swap(scrambled(swap(step)) or "") or each[0]
            for step, each in zip(steps, wrong, strict=True)
        ],
        numeric=numeric,
        numbers=frozenset(n.value for text in texts if numeric for n in find_numbers(text)),
    )
