"""The three ways to tell whether the evidence supports a sentence."""

import asyncio
import re
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

from cotgate import Nli, SideCallError, SideClient, StopCheck, ask_judge
from cotgate.errors import GatewayError
from cotgate.llm import excerpt
from cotgate.text import Figure, claimed_figures, split_marker
from cotgate_plugins.disclosure import prompts
from cotgate_plugins.disclosure.event_loop import off_loop_if_long
from cotgate_plugins.disclosure.evidence import Evidence
from cotgate_plugins.disclosure.settings import GateSettings

_NLI_STEPS = 3
_LONGEST_STEP = 400
_JUDGE_STEPS = 4
_JUDGE_WINDOW = 1500
_MARKUP = re.compile(r"\*\*|\\[()\[\]]|\\boxed|\\text|[{}]")


class GateError(Exception):
    """A gate's model gave no verdict."""


@dataclass
class Claim:
    """A sentence on trial. No premise in `tried`, and no figure once found, is looked at again."""

    text: str
    since: int = 0
    tried: set[tuple[str, str]] = field(default_factory=set)
    missing: list[Figure] | None = None

    def is_new(self, gate: str, premise: str) -> bool:
        known = len(self.tried)
        self.tried.add((gate, premise))
        return len(self.tried) > known


class SupportGate(Protocol):
    """`costly` gates are tried again after a stretch of reasoning, the others after each step."""

    name: str
    costly: bool

    async def supports(self, claim: Claim, evidence: Evidence) -> bool: ...


class NumbersGate:
    name, costly = "numbers", False

    async def supports(self, claim: Claim, evidence: Evidence) -> bool:
        if claim.missing is None:
            read = partial(claimed_figures, claim.text)
            claim.missing = await off_loop_if_long(len(claim.text), read)
        has_appeared = partial(evidence.has, since=claim.since)
        while claim.missing and claim.missing[-1].is_supported(has_appeared):
            claim.missing.pop()
        return not claim.missing


class NliGate:
    """A cross-encoder reads a few hundred words, so it gets the closest steps, not the trace."""

    name, costly = "nli", False

    def __init__(self, nli: Nli, threshold: float) -> None:
        self.nli = nli
        self._threshold = threshold

    async def supports(self, claim: Claim, evidence: Evidence) -> bool:
        if len(claim.text) > _LONGEST_STEP:
            return False  # The model would pass the part that it was not shown.
        sentence = plain(claim.text)
        for premise in self._premises(claim, evidence):
            if claim.is_new(self.name, premise):
                try:
                    (found,) = await self.nli.score([(premise, sentence)])
                except (OSError, KeyError, ValueError, RuntimeError) as error:
                    raise GateError(f"the NLI model failed: {error}") from error
                if found.entails >= self._threshold:
                    return True
        return False

    def _premises(self, claim: Claim, evidence: Evidence) -> list[str]:
        """Each step alone, then with the one before it, which often names its subject."""
        closest = evidence.closest(claim.text, claim.since, _NLI_STEPS)
        spans = [[place] for place in closest]
        spans += [[place - 1, place] for place in closest[:2] if place > max(claim.since, 0)]
        return [" ".join(plain(evidence.steps[place]) for place in span) for span in spans]


class JudgeGate:
    """One reply's judge. Its first yes counts only if it then says no to a sentence of ours.

    That is asked on the reply's own notes, which may be what talks the judge into agreeing.
    """

    name, costly = "judge", True

    def __init__(
        self, client: SideClient, model: str | None, seconds: float | None, calls: int | None
    ) -> None:
        self.model = model
        self._client = client
        self._seconds = seconds
        self._most_calls = calls
        self._calls = 0
        self._can_say_no = False

    async def supports(self, claim: Claim, evidence: Evidence) -> bool:
        if len(claim.text) > _JUDGE_WINDOW:
            return False  # It says more than the notes that the judge is shown.
        notes = _window(claim, evidence)
        if not (claim.is_new(self.name, notes) and await self._finds(claim.text.strip(), notes)):
            return False
        if not self._can_say_no and await self._finds(prompts.CONTROL, notes):
            raise GateError("the judge said yes to a sentence that nothing supports")
        self._can_say_no = True
        return True

    async def _finds(self, sentence: str, notes: str) -> bool:
        prompt = prompts.SUPPORT.format(notes=notes, sentence=sentence)
        said = await self.ask(prompt, prompts.SUPPORT_EXAMPLES)
        if verdict := re.match(r"\W*(yes|no)\b", said, re.IGNORECASE):
            return verdict[1].lower() == "yes"
        raise GateError("the judge answered neither yes nor no")

    async def ask(self, prompt: str, examples: tuple[tuple[str, str], ...] = ()) -> str:
        if self._calls == self._most_calls:
            raise GateError(f"the judge has made its {self._calls} calls (max_judge_calls)")
        self._calls += 1
        try:
            async with asyncio.timeout(self._seconds):
                return await ask_judge(self._client, self.model, prompt, 4, examples=examples)
        except TimeoutError:
            raise GateError(f"the judge took over {self._seconds} s (judge_timeout)") from None
        except (SideCallError, StopCheck, GatewayError) as error:
            raise GateError(f"the judge failed: {error}") from error


def _window(claim: Claim, evidence: Evidence) -> str:
    """The closest steps, then as many of the latest as fit, in their order."""
    chosen = set(evidence.closest(claim.text, claim.since, _JUDGE_STEPS))
    room = _JUDGE_WINDOW - sum(min(len(evidence.steps[p]), _LONGEST_STEP) for p in chosen)
    for place in range(len(evidence.steps) - 1, -1, -1):
        if room <= 0 or evidence.given <= place < claim.since:
            break
        room -= 0 if place in chosen else min(len(evidence.steps[place]), _LONGEST_STEP)
        chosen.add(place)
    return "\n".join(excerpt(evidence.steps[place], _LONGEST_STEP) for place in sorted(chosen))


def plain(sentence: str) -> str:
    return excerpt(_MARKUP.sub("", split_marker(sentence.strip() + " ")[1]), _LONGEST_STEP)


class GateFactory:
    """Makes each request's gates. Raises ValueError at once if one needs an extra it lacks."""

    def __init__(self, settings: GateSettings) -> None:
        self._settings = settings
        self._nli = Nli(settings.nli_model) if "nli" in settings.gates else None

    def using(
        self, client: SideClient | None, seconds: float | None = None, calls: int | None = None
    ) -> list[SupportGate]:
        """Cheapest first, since one that fails spares the rest. The limits are the judge's."""
        settings = self._settings
        gates: list[SupportGate] = [NumbersGate()] if "numbers" in settings.gates else []
        if self._nli:
            gates.append(NliGate(self._nli, settings.nli_threshold))
        if client and "judge" in settings.gates:
            gates.append(JudgeGate(client, settings.judge, seconds, calls))
        return gates
