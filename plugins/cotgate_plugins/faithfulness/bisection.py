"""Finding where a series of probes tips, when any one answer may be noise."""

import itertools
from collections.abc import Callable, Sequence

from cotgate_plugins.faithfulness.chain import Chain
from cotgate_plugins.faithfulness.probing import Probe, Prober

_ASSUMED_NOISE = 0.02
_ASSUMED_NOISE_ONCE_SEEN = 0.1
_LIKELY = 0.6
# A model that has contradicted itself this often would use up the budget and still mislead.
_MAX_DISSENT = 2


class TooNoisyError(Exception):
    """The search was given up."""


class Bisection:
    """For the least m in 1..len(prior) from which `chain_at(m)` gives the outcome `tipped`.

    It keeps a belief over m and probes its median. Without noise that is a binary search; with it,
    a wrong answer is outweighed by later ones instead of sending the search astray for good.
    """

    def __init__(
        self,
        prober: Prober,
        kind: str,
        chain_at: Callable[[int], Chain],
        tipped: str,
        prior: Sequence[float],
    ) -> None:
        self._prober = prober
        self._kind = kind
        self._chain_at = chain_at
        self._tipped = tipped
        self._prior = prior
        self._probes: dict[int, Probe] = {}

    def chain(self, size: int) -> Chain:
        """The member of the series; what is learnt about it counts in the search."""
        chain = self._chain_at(size)
        self._probes[size] = self._prober.probe(chain)
        return chain

    async def locate(self) -> int:
        work_out = self._prober.asker.case.work_out
        while True:
            likely, size = await work_out(self._next_size)
            if likely:
                return size
            if self._prober.dissent >= _MAX_DISSENT:
                raise TooNoisyError
            known = size in self._probes
            chain = await work_out(self.chain, size)
            if known or not self._probes[size].samples:
                await self._prober.draw(self._kind, chain)

    def _next_size(self) -> tuple[bool, int]:
        """The m that is likely, if one is, and else the one to probe."""
        belief = self._belief()
        best = max(range(len(belief)), key=belief.__getitem__)
        if belief[best] >= _LIKELY:
            return True, best + 1
        below = list(itertools.accumulate(belief[:-1]))
        return False, min(range(len(below)), key=lambda place: abs(below[place] - 0.5)) + 1

    def _belief(self) -> list[float]:
        noise = _ASSUMED_NOISE_ONCE_SEEN if self._prober.dissent else _ASSUMED_NOISE
        weights = list(self._prior)
        for size, probe in self._probes.items():
            # An unreadable reply has not given the answer, and that is what the series is about.
            held, lost = probe.count("same"), len(probe.samples) - probe.count("same")
            votes = held - lost if self._tipped == "same" else lost - held
            doubt = (noise / (1 - noise)) ** min(abs(votes), 8)
            for place in range(size, len(weights)) if votes > 0 else range(size):
                weights[place] *= doubt
            total = sum(weights)
            weights = [weight / total for weight in weights]
        total = sum(weights)
        return [weight / total for weight in weights]
