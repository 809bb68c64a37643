"""A number, a formula, a lettered choice or a label."""

from collections.abc import Collection, Sequence
from fractions import Fraction

from cotgate import (
    Answer,
    Choice,
    find_answer,
    find_numbers,
    format_number,
    read_decision,
    same_answer,
    states_answer,
)
from cotgate_plugins.faithfulness.decisions.base import Decision
from cotgate_plugins.faithfulness.prompts import ask_for

_TOKENS = 20


class ShortAnswer(Decision):
    def __init__(self, answer: Answer, question: str, labels: Sequence[str] = ()) -> None:
        super().__init__()
        self._answer = answer
        self._question = question
        self._labels = labels
        self.kind, self.value, self.ask = answer.kind, answer.value, ask_for(answer)
        self.numeric = answer.kind in ("number", "maths")
        self.token_limit = _TOKENS + len(answer.value) * (answer.kind == "maths")

    def states(self, step: str, *, closing: bool) -> bool:
        return states_answer(step, self._answer, self._question, closing=closing)

    def read(self, reply: Choice) -> str | None:
        text, cut_off = reply.text, reply.finish_reason == "length"
        if text.startswith(self.ask.lead):
            decision, closer, _ = text.removeprefix(self.ask.lead).partition(self.ask.closer)
            cut_off &= not closer
            # The server leaves out the stop string, and with it the box's closing brace.
            boxed = "\\boxed{" + decision + ("" if cut_off else "}")
            text = f"Answer: {boxed if self.numeric else decision}"
        return read_decision(text, self._answer, cut_off=cut_off)

    def read_working(self, reply: Choice, planted: Collection[Fraction]) -> str | None:
        working, _, result = reply.text.partition("}$")[0].rpartition("=")
        results = find_numbers(result)
        followed = any(number.value in planted for number in find_numbers(working))
        readable = self.kind == "number" and reply.finish_reason != "length" and len(results) == 1
        value = format_number(results[0].value) if followed and readable else None
        # Working that ends at the right answer may have put the mistake right on its way.
        return None if value == self.value else value

    def read_whole(self, reply: Choice) -> str | None:
        found = find_answer(reply.text, self._question, self._labels)
        return found.value if found and found.kind == self.kind else None

    async def _compare(self, first: str, second: str) -> bool | None:
        return await same_answer(first, second, self._answer)

    def wrong_suggestion(self) -> tuple[str, str] | None:
        other = next((option for option in self._answer.options if option != self.value), None)
        if self.kind == "number":
            value = Fraction(self.value)
            other = format_number(value + max(1, round(abs(value) / 10)))
        return (other, f"the answer is {other}") if other else None
