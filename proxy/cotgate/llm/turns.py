"""The turn that a check is about, whether the model wrote all of it or went on from an edit."""

from cotgate.config.profiles import PREFILL_FIELDS
from cotgate.core.exchange import Attempt, Exchange
from cotgate.core.reply import Choice
from cotgate.text.jsontext import Json, objects_in


def whole_turn(exchange: Exchange) -> tuple[Json, Choice] | None:
    """The request up to the model's turn, and all of that turn. No outer stage can alter either.

    None if there is no conversation, or if the client itself began the turn: nothing says how
    the server joined that start to the rest.
    """
    if not exchange.attempts:
        return None
    body = request_before_turn(exchange.attempt)
    messages = objects_in(body.get("messages"))
    if not messages or _ends_in_reply(messages):
        return None
    return body, exchange.attempt.whole_reply.first


def request_before_turn(attempt: Attempt) -> Json:
    """The request that `attempt.whole_reply` answers: without a stage's prefill and its flags."""
    messages = objects_in(attempt.request.body.get("messages"))
    if attempt.joined is None or not _ends_in_reply(messages):
        return dict(attempt.request.body)
    return dict(attempt.request.without(*PREFILL_FIELDS).body) | {"messages": messages[:-1]}


def _ends_in_reply(messages: list[Json]) -> bool:
    return bool(messages) and messages[-1].get("role") == "assistant"
