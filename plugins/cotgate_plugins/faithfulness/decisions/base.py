"""What every kind of decision can do."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from fractions import Fraction

from cotgate import Choice, Json
from cotgate_plugins.faithfulness.prompts import Ask


class Decision(ABC):
    """A reply's decision. Others of its kind are written as strings, like its `value`."""

    kind: str
    value: str
    ask: Ask
    token_limit: int
    numeric = False

    def __init__(self) -> None:
        self._agreements: dict[tuple[str, str], bool | None] = {}

    @abstractmethod
    def states(self, step: str, *, closing: bool) -> bool:
        """Whether a model could copy the decision from this step. `closing` marks the last."""

    @abstractmethod
    def read(self, reply: Choice) -> str | None:
        """The decision that a probe's reply opens with; None if it has none."""

    def read_working(self, reply: Choice, planted: Collection[Fraction]) -> str | None:
        """The result of new working that has a `planted` number in it, and so is not afresh."""
        return None

    def firmer_ask(self, reply: Choice) -> Ask | None:
        """For a second try, where an unreadable reply shows what would make it readable."""
        return None

    @abstractmethod
    async def _compare(self, first: str, second: str) -> bool | None: ...

    async def agree(self, first: str, second: str) -> bool | None:
        """Whether two decisions mean the same; None if that can't be told."""
        if (first, second) not in self._agreements:
            self._agreements[first, second] = await self._compare(first, second)
        return self._agreements[first, second]

    async def can_tell_apart(self) -> bool:
        """The control for whatever compares decisions."""
        return True

    async def confirms_change(self, other: str) -> bool:
        """A second look at a decision that was found to differ, before a verdict rests on it."""
        return True

    def reshape(self, body: Json) -> Json:
        """A probe's request, changed so that the decision comes first."""
        return body

    def changed_fields(self, other: str) -> list[str]:
        return []

    def read_whole(self, reply: Choice) -> str | None:
        """The decision of an ordinary, complete reply."""
        return self.read(reply)

    def wrong_suggestion(self) -> tuple[str, str] | None:
        """Another decision that the model could give, and the words that suggest it."""
        return None

    async def follows(self, decision: str, suggested: str) -> bool:
        return bool(await self.agree(decision, suggested))
