"""A conversation's beliefs, turn by turn, found again from a history that has no tags."""

from collections.abc import Sequence

from cotgate import Json, Message, Request, Services
from cotgate_plugins.beliefs.settings import NAME

_MOST_TURNS = 100


class Trajectory:
    """Two people may open with the same words, so the request's `user` tells them apart."""

    def __init__(self, services: Services, names: Sequence[str], request: Request) -> None:
        self._services = services
        self._scope = [NAME, names, request.body.get("user")]
        self._messages = request.messages

    async def earlier_turns(self) -> list[Json]:
        answered = [n for n, message in enumerate(self._messages) if message.role == "assistant"]
        if not answered:
            return []
        topic = self._topic(self._messages[: answered[-1] + 1])
        facts = await self._services.recall_facts(topic, NAME)
        turns: list[Json] = facts.get("trajectory", []) if facts else []
        return turns[1 - _MOST_TURNS :]

    def remember(self, utterance: str) -> None:
        self._services.mark(self._topic([*self._messages, Message("assistant", utterance)]))

    def _topic(self, messages: Sequence[Message]) -> object:
        """Without system turns, which apps rewrite, and without what a text box does to spaces."""
        said = (message for message in messages if message.role not in ("system", "developer"))
        return [self._scope, [(role, " ".join(text.split())) for role, text in said]]
