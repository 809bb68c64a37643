"""A conversation's beliefs, turn by turn, found again from a history that has no tags."""

from collections.abc import Sequence

from cotgate import Request
from cotgate.plugin import Message, Services
from cotgate.text import Json
from cotgate_plugins.beliefs.settings import NAME

_MOST_TURNS = 100


class Trajectory:
    """Two people may open with the same words. If unnamed, system turns may tell them apart."""

    def __init__(self, services: Services, names: Sequence[str], request: Request) -> None:
        self._services = services
        self._scope = [NAME, names, None]  # Marks in existing stores were made with three parts.
        self._messages = request.messages

    async def earlier_turns(self) -> list[Json]:
        answered = [n for n, message in enumerate(self._messages) if message.role == "assistant"]
        if not answered:
            return []
        facts = None
        for topic in self._topics(self._messages[: answered[-1] + 1]):
            facts = facts or await self._services.recall_facts(topic, NAME)
        turns: list[Json] = facts.get("trajectory", []) if facts else []
        return turns[1 - _MOST_TURNS :]

    def remember(self, utterance: str) -> None:
        for topic in self._topics([*self._messages, Message("assistant", utterance)]):
            self._services.mark(topic)

    def _topics(self, messages: Sequence[Message]) -> list[object]:
        """With system turns, and then without, as apps rewrite them. Text boxes alter spaces."""
        whole = [(role, " ".join(text.split())) for role, text in messages]
        said = [turn for turn in whole if turn[0] not in ("system", "developer")]
        return [[self._scope, turns] for turns in ([said] if said == whole else [whole, said])]
