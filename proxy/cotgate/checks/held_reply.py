"""Buffering a whole reply, so that a gate can check it before the client sees any of it."""

import dataclasses
from contextlib import aclosing
from typing import NamedTuple

from cotgate.config.schema import Limits
from cotgate.core.events import Event, Events, Reasoning, Text, ToolCall
from cotgate.core.exchange import Exchange
from cotgate.core.reply import Reply
from cotgate.errors import GatewayError, UpstreamError, too_long_to_hold

# About what an event and its frame take in memory, so that a flood of empty ones is bounded too.
_EVENT_BYTES = 256


class HeldChoice(NamedTuple):
    """One choice of one attempt. In `view` it is the only choice, and the delivered one."""

    attempt: int
    choice: int
    view: Exchange


class HeldReply(NamedTuple):
    """A whole reply. It has no `choices` if a stage wrote it without calling the model."""

    events: list[Event]
    choices: list[HeldChoice]


async def hold_reply(exchange: Exchange, events: Events, limits: Limits) -> HeldReply:
    earlier = len(exchange.attempts)
    held: list[Event] = []
    text = size = 0
    try:
        async with aclosing(events):
            async for event in events:
                frame = event.source
                new_frame = frame and not (held and held[-1].source is frame)
                size += _EVENT_BYTES + (len(frame.raw) if frame and new_frame else 0)
                text += _text_length(event)
                if text > limits.held_text:
                    raise too_long_to_hold(f"{limits.held_text} characters (limits.held_text)")
                if size > limits.reply_body:
                    raise too_long_to_hold(f"{limits.reply_body} bytes (limits.reply_body)")
                held.append(event)
    except UpstreamError as error:
        if error.status >= 300:
            raise
        # An error under HTTP 200 comes in a frame that may also hold unchecked text.
        raise GatewayError(502, "upstream_error", error.message) from error
    sources = {event.source.attempt for event in held if event.source}
    attempts = sorted(sources) or range(earlier, len(exchange.attempts))[-1:]
    return HeldReply(
        held, [each for index in attempts for each in _choices_of(exchange, index, limits)]
    )


def _choices_of(exchange: Exchange, index: int, limits: Limits) -> list[HeldChoice]:
    attempt = exchange.attempts[index]
    reply = attempt.reply
    if reply.clipped:
        raise too_long_to_hold(f"{limits.held_text} characters (limits.held_text)")
    choices, whole = [], attempt.whole_reply.choices if attempt.joined else []
    for position, choice in enumerate(reply.choices or [reply.first]):
        joined = attempt.joined and Reply(whole[position : position + 1], reply.usage)
        alone = dataclasses.replace(attempt, received=Reply([choice], reply.usage), joined=joined)
        view = dataclasses.replace(exchange, attempts=[alone], delivered_attempt=0, delivered=None)
        choices.append(HeldChoice(index, position, view))
    return choices


def _text_length(event: Event) -> int:
    if isinstance(event, Text | Reasoning):
        return len(event.text)
    return len(event.arguments) if isinstance(event, ToolCall) else 0
