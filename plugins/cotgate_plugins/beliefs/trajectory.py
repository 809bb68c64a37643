"""A conversation's beliefs, turn by turn, found again from a history that has no tags."""

from collections.abc import Sequence

from cotgate import Json, Message, Services
from cotgate_plugins.beliefs.settings import NAME

_MOST_TURNS = 100


def _topic(names: Sequence[str], messages: Sequence[Message]) -> object:
    """Without system turns, which apps rewrite, and without what a text box does to spaces."""
    turns = [(m.role, m.text.split()) for m in messages if m.role not in ("system", "developer")]
    return [NAME, names, [(role, " ".join(words)) for role, words in turns]]


async def earlier_turns(
    services: Services, names: Sequence[str], messages: Sequence[Message]
) -> list[Json]:
    answered = max((n for n, m in enumerate(messages) if m.role == "assistant"), default=None)
    if answered is None:
        return []
    facts = await services.recall_facts(_topic(names, messages[: answered + 1]), NAME)
    turns: list[Json] = facts.get("trajectory", []) if facts else []
    return turns[1 - _MOST_TURNS :]


def remember(
    services: Services, names: Sequence[str], messages: Sequence[Message], utterance: str
) -> None:
    services.mark(_topic(names, [*messages, Message("assistant", utterance)]))
