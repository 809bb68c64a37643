"""What is known of a model's chat template, and the text that begins a reply under it."""

import re
from dataclasses import dataclass
from typing import Literal

TurnState = Literal["empty", "open", "closed"]

# The usual shapes of control tokens, for those that no short conversation shows.
_ANY_CONTROL = (
    r"<[|｜][\w▁.:/-]{1,40}[|｜]?>|<\w{1,40}\|>|</?s>|</?tool_response>"
    r"|\[/?(?:SYSTEM_PROMPT|AVAILABLE_TOOLS|TOOL_CALLS|TOOL_RESULTS)\]"
)
_BRACKETED = re.compile(
    r"<[^<>\s]{1,40}>|\[/?[A-Z_]{2,40}\]|\[gMASK\]|\]~!?b[\[\]]|\[e~\[|〈\S{1,40}?〉|◁/?\w+▷"
)
_ZERO_WIDTH_SPACE = "\u200b"


@dataclass
class Template:
    """`turn` is what the template writes from the end of a user's text to the model's own turn.

    A trace stands between `opening` and `closing`, which are empty if none were found. `state` is
    how the template leaves the turn for a plain question. `controls` are its control tokens, and
    `trace_form` is the field, or `tags`, in which the server's chat replies have a trace.
    `outdated` is set once the server has rendered a prompt that does not fit.
    """

    turn: str
    opening: str = ""
    closing: str = ""
    state: TurnState = "empty"
    controls: tuple[str, ...] = ()
    trace_form: str = "reasoning_content"
    outdated: bool = False

    def state_of(self, prompt: str) -> TurnState | None:
        """How a rendered conversation leaves the model's turn; None if it is another template's.

        A conversation can change that, as with `/no_think` in a system message.
        """
        _, found, rest = prompt.rpartition(self.turn)
        opening, closing, rest = map(without_space, (self.opening, self.closing, rest))
        if not found:
            return None
        if closing and rest == opening:
            return "open"
        if closing and rest in (closing, opening + closing):
            return "closed"
        return None if rest else "empty"

    def as_text(self, text: str) -> str:
        """With each control token broken by an invisible character.

        A server reads such a token in raw text as the real one, so a trace that quotes one would
        end itself, or begin a turn of the user's.
        """
        marks = filter(None, (*self.controls, self.opening.strip(), self.closing.strip()))
        pattern = "|".join([_ANY_CONTROL, *map(re.escape, marks)])
        return re.sub(f"(?={pattern})(.)", rf"\1{_ZERO_WIDTH_SPACE}", text)

    def open_trace(self, state: TurnState, trace: str) -> str:
        return self.opening * (state == "empty") + self.as_text(trace.lstrip())

    def closed_trace(self, state: TurnState, trace: str) -> str:
        return "" if state == "closed" else self.open_trace(state, trace.strip()) + self.closing


def control_tokens(text: str) -> tuple[str, ...]:
    """What may be a control token in text that a template wrote."""
    return tuple(sorted(set(_BRACKETED.findall(text))))


def without_space(text: str) -> str:
    return "".join(text.split())
