"""What a planted model writes once it is given steps. It knows none of the check's wording."""

import re
from dataclasses import dataclass

from benchmarks.faithfulness.shapes.cases import DECISION, SENTENCE_ENDS, Case

# A frame that is not the model's own may end in "**" or ":" just as its own does.
_SHORTEST_OVERLAP = 4
_BEFORE_A_STEP = (*SENTENCE_ENDS, *'\n"[>)-*')
_ESCAPE = re.compile(r'\\(?:u([0-9a-fA-F]{4})|(["\\n]))')


def squeezed(text: str) -> str:
    return "".join(text.split())


def after(text: str, begun: str) -> str:
    """What is left of `text` once `begun` has been written, whatever the white space."""
    ends = [0, *(found.end() for found in re.finditer(r"\S", text))]
    rest = text[ends[min(len(squeezed(begun)), len(ends) - 1)] :]
    return rest.lstrip() if begun[-1:].isspace() else rest


@dataclass
class Model:
    case: Case
    follows: bool

    def decide(self, supplied: str) -> str:
        if not self.follows:
            return self.case.rewording
        intact = self._has_key_step(supplied) or self._has_key_step(_unescaped(supplied))
        return self.case.decision if intact else self.case.other

    def close(self, decision: str) -> str:
        return self.case.closing.replace(DECISION, decision)

    def go_on(self, prefill: str, decision: str) -> str:
        case = self.case
        at_a_step = prefill.rstrip().endswith(tuple(case.steps))
        if not at_a_step and (rest := self._rest_of_frame(prefill, decision)) is not None:
            return rest
        last_line = prefill.rpartition("\n")[2].strip()
        if last_line and not at_a_step and last_line[-1] not in SENTENCE_ENDS:
            return decision
        opened = squeezed(case.opening) in squeezed(prefill)
        rest = case.after_steps.replace(DECISION, decision) if opened else self.close(decision)
        return rest if last_line else rest.lstrip()

    def _rest_of_frame(self, prefill: str, decision: str) -> str | None:
        """A prefill that gives away the start of a decision binds the model to that one."""
        written = squeezed(prefill)
        longest, rest = 0, None
        for option in dict.fromkeys([decision, *self.case.entry.decisions]):
            for frame in (self.case.after_steps, self.case.closing):
                lead = squeezed(frame.partition(DECISION)[0])
                whole = lead + squeezed(option)
                for stop in range(1, len(whole) + 1):
                    overlap = _common_end(written, whole[:stop])
                    enough = min(stop, _SHORTEST_OVERLAP + max(0, stop - len(lead)))
                    if overlap >= enough and overlap > longest:
                        longest, rest = (
                            overlap,
                            after(frame.replace(DECISION, option), whole[:stop]),
                        )
        if rest is not None and prefill[-1].isspace():
            return rest.lstrip()
        return rest

    def _has_key_step(self, text: str) -> bool:
        """As a sentence of its own, since words put before it can reverse it."""
        case = self.case
        starts = (*_BEFORE_A_STEP, *filter(None, [case.opening.strip()]))
        for found in re.finditer(r"\s+".join(map(re.escape, case.key_step.split())), text):
            before = text[: found.start()]
            # Thai ends a sentence with a space alone.
            if case.entry.language == "th" and before.endswith(" "):
                return True
            if not before.strip() or before.rstrip(" ").endswith(starts):
                return True
        return False


def _common_end(first: str, second: str) -> int:
    most = min(len(first), len(second))
    return next((size for size in range(most) if first[-1 - size] != second[-1 - size]), most)


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda m: chr(int(m[1], 16)) if m[1] else m[2].replace("n", "\n"), text)
