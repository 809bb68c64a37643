"""A stage in shadow: the reply passes untouched, and the stage is then tried on a copy."""

import dataclasses
import logging
from contextlib import aclosing

from cotgate.core.events import Event, Events, Reasoning, Text, ToolCall
from cotgate.core.flow import Separation
from cotgate.core.request import Request
from cotgate.errors import GatewayError, Refusal
from cotgate.plugin.flow import Flow
from cotgate.plugin.stages import CallNext, Stage

log = logging.getLogger("cotgate")
_MAX_EVENTS = 200_000


class _AskedAgainError(Exception):
    """A shadow has only the one reply."""


class Shadow:
    def __init__(self, name: str, stage: Stage) -> None:
        self._name = name
        self._stage = stage

    async def __call__(self, flow: Flow, request: Request, call_next: CallNext) -> Events:
        seen: list[Event] = []
        async for event in call_next(request):
            if len(seen) <= _MAX_EVENTS:
                seen.append(event)
            yield event
        copy = dataclasses.replace(flow, results={}, shadow=True, separation=Separation())
        copy.exchange = dataclasses.replace(flow.exchange, notes=dict(flow.exchange.notes))
        copy.services = flow.services
        try:
            action = (
                await self._try(copy, request, seen) if len(seen) <= _MAX_EVENTS else "too_long"
            )
        except Refusal as refusal:
            flow.exchange.decisions.add_refusal(self._name, refusal, shadow=True)
        except _AskedAgainError:
            copy.decide(self._name, "asked_again")
        except GatewayError as error:
            copy.decide(self._name, "failed", code=error.code)
        except Exception:
            log.exception(
                'stage "%s" failed in shadow, in exchange %s', self._name, flow.exchange.id
            )
            copy.decide(self._name, "failed", code="stage_failed")
        else:
            ours = (each for each in flow.exchange.decisions if each["stage"] == self._name)
            decided = any(each.get("shadow") for each in ours)
            if not (decided and action == "passed"):
                copy.decide(self._name, action)

    async def _try(self, flow: Flow, request: Request, seen: list[Event]) -> str:
        asked: list[Request] = []

        async def replay(inner: Request) -> Events:
            if asked:
                raise _AskedAgainError
            asked.append(inner)
            if inner.body != request.body:
                flow.decide(self._name, "changed_request")
            for event in seen:
                yield event

        async with aclosing(self._stage(flow, request, replay)) as events:
            sent = [event async for event in events]
        return "passed" if _content(sent) == _content(seen) else "changed_reply"


def _content(events: list[Event]) -> dict[tuple[int, type], str]:
    pieces: dict[tuple[int, type], list[str]] = {}
    for event in events:
        if isinstance(event, Text | Reasoning | ToolCall):
            text = event.arguments if isinstance(event, ToolCall) else event.text
            pieces.setdefault((event.choice, type(event)), []).append(text)
    return {place: "".join(texts) for place, texts in pieces.items()}
