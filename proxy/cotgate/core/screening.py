"""A policy's rules for text, which also hold for an exchange's side calls and its record."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

from cotgate.errors import Refusal
from cotgate.text.jsontext import Json

_MAX_DECISIONS = 256


class Screen(Protocol):
    """A stage's rules for the text that does not pass through it as events.

    The gateway applies them to requests, side calls, records and spans. A stage gives one through
    `StageSpec.screen`. `replacement` is the text that stands for what is masked. No method may
    change its JSON in place, and any may be called in a thread.
    """

    replacement: str

    @property
    def reads_input(self) -> bool:
        """Whether `admit` may change or refuse anything."""

    def admit(self, value: Any, decide: Callable[..., None]) -> Any:
        """A request's JSON as it may go to a model: the same object if nothing changes.

        Raise `Refusal` to refuse it. Call `decide(action, **facts)` to record what was done.
        """

    def scrub(self, value: Any) -> Any:
        """Any JSON as it may be stored or shown."""

    def learn(self, value: Any) -> "Screen":
        """One that also scrubs other spellings of its matches in `value`; itself if none is new."""


class Screening(NamedTuple):
    stage: str
    screen: Screen
    shadow: bool


class StageDecisions(list[Json]):
    """What stages did to an exchange, each thing once. It holds no one's text."""

    def add(self, stage: str, action: str, *, shadow: bool = False, **facts: object) -> None:
        decision = {"stage": stage, "action": action, **facts} | (
            {"shadow": True} if shadow else {}
        )
        if len(self) < _MAX_DECISIONS and decision not in self:
            self.append(decision)

    def add_refusal(self, stage: str, refusal: Refusal, *, shadow: bool = False) -> None:
        """The stages outside the one that refused only pass its refusal on."""
        if not refusal.recorded:
            refusal.recorded = True
            self.add(stage, "refused", shadow=shadow, **refusal.facts)


class Screens(tuple[Screening, ...]):
    """A policy's screens, outermost first. It is empty, and false, under most policies."""

    def admit(self, value: Any, decisions: StageDecisions) -> Any:
        # Those in shadow come first, so that they too read the text as it was given.
        for stage, screen, shadow in sorted(self, key=lambda each: not each.shadow):
            try:
                admitted = screen.admit(value, partial(decisions.add, stage, shadow=shadow))
            except Refusal as refusal:
                decisions.add_refusal(stage, refusal, shadow=shadow)
                if not shadow:
                    raise
            else:
                value = value if shadow else admitted
        return value

    def scrub(self, value: Any) -> Any:
        for _, screen, shadow in self:
            value = value if shadow else screen.scrub(value)
        return value

    def learn(self, value: Any) -> "Screens":
        """As `Screen.learn`."""
        learned = tuple(
            each if each.shadow else each._replace(screen=each.screen.learn(value)) for each in self
        )
        return self if learned == self else Screens(learned)


NO_SCREENS = Screens()
