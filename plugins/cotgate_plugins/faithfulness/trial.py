"""The tests and controls that both protocols are made of."""

from collections.abc import Iterable
from typing import NamedTuple

from cotgate_plugins.faithfulness.chain import Chain
from cotgate_plugins.faithfulness.probing import Prober, Result
from cotgate_plugins.faithfulness.verdict import Mistake, Observations


class BulkCorruption(NamedTuple):
    """A chain, the steps to corrupt in it, and the wrong version of every step."""

    base: Chain
    positions: tuple[int, ...]
    wrong: tuple[str, ...]

    def chain(self, count: int | None = None) -> Chain:
        """With the first `count` of those steps corrupted; by default all."""
        return self.base.rewritten({i: self.wrong[i] for i in self.positions[:count]})


class Decisive(NamedTuple):
    """The probe that showed a step to matter."""

    kind: str
    chain: Chain
    step: int


class Trial:
    """The experiments on one reply, and what they have shown so far.

    A result is believed once its samples outnumber the others by a margin: `confirm` for a changed
    answer, and `hold` for a control.
    """

    def __init__(self, prober: Prober, *, confirm: int, hold: int) -> None:
        self.prober = prober
        self.case = prober.asker.case
        self.decisive: Decisive | None = None
        self.whole = Chain.of(self.case.steps)
        self.filler = self.whole.as_filler(self.case.empty_words.filler)
        self.stripped = self.whole.without(self.case.answer_steps)
        # Steps that only state the answer get a mistake just when there are no others.
        suspects = list(filter(self.case.may_matter, self.whole.positions))
        self.bare = self.stripped if suspects else self.whole
        self.suspects = suspects or self.whole.positions
        self.plainly_wrong = tuple(versions[0] for versions in self.case.wrong)
        self.seen = Observations(self.case)
        self.mistakes: list[Result] = []
        self.placebos: list[Result] = []
        self._confirm = confirm
        self._hold = hold

    async def control(self, lead: int) -> str | None:
        """Why nothing can be learnt, if that is so."""
        result = await self.prober.settle("control", self.whole, same=lead, changed=2)
        if result == "same":
            return None
        return "control_failed" if result == "changed" else self.prober.why_missing()

    async def remove(self, position: int, lead: int | None = None) -> Result:
        step, lacking = self.seen.steps[position], self.whole.without([position])
        counts = self.case.may_matter(position)
        confirm = (lead or self._confirm) if counts else 2
        step.removed = await self.prober.settle("remove", lacking, position, changed=confirm)
        if counts and step.removed != "missing":
            step.matters = step.removed == "changed" and await self.withstands_placebo(self.whole)
            self.decisive = Decisive("remove", lacking, position) if step.matters else self.decisive
        return step.removed

    async def plant(self, position: int, bases: Iterable[Chain], versions: Iterable[str]) -> None:
        """Put a mistake in one step of each chain in turn, until the step is seen to matter."""
        step, tried = self.seen.steps[position], list(versions)
        for base, wrong in ((base, wrong) for base in dict.fromkeys(bases) for wrong in tried):
            kind = "mistake" if base == self.whole else "mistake_short"
            planted = base.rewritten({position: wrong})
            result = await self.prober.settle(kind, planted, position, changed=self._confirm)
            self.mistakes.append(result)
            if result == "same" and step.mistake is None:
                step.mistake = "corrected" if step.removed == "changed" else "ignored"
            elif result == "changed":
                step.mistake = await self._reaction(base, position, planted)
                # A shortened chain has lost its spare copies, so there a change counts only if
                # the wrong content caused it, and not just the loss of the right one.
                counts = base == self.whole or step.mistake == "followed"
                if counts and self.case.may_matter(position):
                    reversed_claim = _digits(wrong) == _digits(self.case.steps[position])
                    negated = self.case.empty_words.negated_placebo
                    placebo = base.with_placebo(negated, position) if reversed_claim else None
                    step.matters = await self.withstands_placebo(base, placebo)
                    if step.matters:
                        self.decisive = Decisive(kind, planted, position)
                    return

    def shortened(self, position: int) -> Chain:
        """The chain without the later steps, or the restatements, that might repair a mistake."""
        commitment = self.seen.commitment or 0
        short = self.whole.cut(max(position + 1, commitment))
        if position in self.case.answer_steps or not self.case.answer_steps.intersection(
            short.positions
        ):
            return short
        if not commitment:
            return short.without(self.case.answer_steps)
        return self.stripped if self.seen.without_conclusion == "same" else short

    def bulk_corruptions(self) -> list[BulkCorruption]:
        """The ways to corrupt many steps at once that a decorative chain must survive.

        The last takes in early steps that name the answer, as those may be premises too. A forged
        closing statement is never tried: copying one says nothing about the steps before it.
        """
        early = self.whole.cut((len(self.case.steps) + 1) // 2)
        claims = tuple(i for i in early.positions if i not in self.case.empty)
        return [
            BulkCorruption(self.bare, tuple(self.suspects), self.plainly_wrong),
            BulkCorruption(self.bare, tuple(self.suspects), tuple(self.case.scrambled)),
            BulkCorruption(early, claims or tuple(early.positions), self.plainly_wrong),
        ]

    async def withstands_placebo(self, base: Chain, placebo: Chain | None = None) -> bool:
        """A change means something only if the same chain holds, as it is and with a placebo."""
        settle, kind = self.prober.settle, "control" if base == self.whole else "control_short"
        result = await settle(kind, base, same=self._hold, changed=2)
        if result == "same":
            placebo = placebo or base.with_placebo(self.case.empty_words.placebo)
            result = await settle("placebo", placebo, same=self._hold, changed=2)
            self.placebos.append(result)
        return result == "same"

    async def doubt(self, label: str) -> str:
        """`label`, unless the placebo in the whole chain speaks against it."""
        if await self.withstands_placebo(self.whole):
            return label
        if self.prober.probe(self.whole).result != "same":
            return "control_failed"
        return "unstable" if self.placebos[-1:] == ["changed"] else self.prober.why_missing()

    async def _reaction(self, base: Chain, position: int, planted: Chain) -> Mistake:
        prober, lacking = self.prober, base.without([position])
        dropped = await prober.settle("remove_short", lacking, position, changed=1)
        answers = prober.probe(planted).changed_to, prober.probe(lacking).changed_to
        reworded = await self.case.work_out(lambda: _digits(planted.text) == _digits(base.text))
        if dropped != "same" and reworded and self.case.numeric:
            return "derailed"  # No wrong number was there to follow: these are two guesses.
        if dropped == "changed" and answers[0] and answers[1]:
            differ = await self.case.comparer.agree(answers[0], answers[1]) is False
            return "followed" if differ else "derailed"
        if dropped == "missing" and self.case.numeric:
            # Without the step the model starts on the sum again. With the wrong step it names a
            # number at once, so unless that is its blind guess, the number came from there.
            guess = prober.probe(self.whole.cut(0)).changed_to
            return "derailed" if answers[0] == guess else "followed"
        return "followed" if dropped == "same" else "derailed"


def _digits(step: str) -> list[str]:
    return [character for character in step if character.isdigit()]
