"""Putting the sidecar's updates into a stream, ahead of an answer that they never hold up."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator

from cotgate import Event, Events, Finding, Finish, Reasoning, Text, ToolCall
from cotgate_plugins.disclosure.account import Account
from cotgate_plugins.disclosure.contradiction import Update, contradictions
from cotgate_plugins.disclosure.outlet import BREAK
from cotgate_plugins.disclosure.sidecar import Drafter
from cotgate_plugins.disclosure.voice import Voice
from cotgate_plugins.disclosure.waiting import Sentence, Waiting

_READ_AHEAD = 16
_ANSWER_BLOCK = -1
_LONGEST_KEPT = 200_000

Arrival = Event | Sentence | Exception | None


class Narration:
    """One choice under `sidecar`. If it is given a reason to be `silent`, it drafts nothing."""

    def __init__(
        self,
        voice: Voice,
        waiting: Waiting,
        account: Account,
        question: str,
        silent: Finding | None,
    ) -> None:
        self.account = account
        self._voice = voice
        self._waiting = waiting
        self._question = question
        self._silent = silent
        self._drafter = Drafter(waiting, account, question)
        self._drafting: asyncio.Task[None] | None = None
        self._thinking = silent is None
        self._answer: list[str] = []

    async def beside(self, events: Events) -> AsyncGenerator[Event | Sentence, None]:
        """The upstream's events, with each update as soon as it has passed the gates."""
        arrivals: asyncio.Queue[Arrival] = asyncio.Queue(_READ_AHEAD)

        async def read() -> None:
            try:
                async for event in events:
                    await arrivals.put(event)
            except Exception as error:
                await arrivals.put(error)
            else:
                await arrivals.put(None)

        self._drafting = asyncio.create_task(self._drafter.run(arrivals.put))
        tasks = [asyncio.create_task(read()), self._drafting]
        try:
            while (arrival := await arrivals.get()) is not None:
                if isinstance(arrival, Exception):
                    raise arrival
                yield arrival
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def take(self, arrival: Event | Sentence) -> list[Event]:
        timeline = self.account.timeline
        if isinstance(arrival, Sentence):
            if not self._thinking:
                return []
            arrival.sent = timeline.position
            timeline.release(len(arrival.text), arrival.block)
            return [self._voice.update(arrival.text + BREAK)]
        if isinstance(arrival, Reasoning):
            if self._voice.is_repeat(arrival):
                return []
            timeline.think(len(arrival.text))
            if self._thinking and timeline.private < _LONGEST_KEPT:
                self.account.reasoning.append(arrival.text)
            if self._thinking:
                self._drafter.think(arrival.text)
            return self._voice.trace(arrival)
        if isinstance(arrival, Text) and (self._answer or arrival.text.strip()):
            self._stop_drafting()
            timeline.relay(len(arrival.text), _ANSWER_BLOCK)
            if timeline.position - timeline.private < _LONGEST_KEPT or not self._answer:
                self._answer.append(arrival.text)
        elif isinstance(arrival, ToolCall | Finish):
            self._stop_drafting()
        return [arrival]

    async def finish(self, reason: str | None) -> AsyncIterator[Event]:
        self._stop_drafting()
        account = self.account
        for sentence in account.sentences:
            sentence.outcome = "dropped" if sentence.sent is None else sentence.outcome
        sent = [Update(s.text, s.reasoned_before) for s in account.sentences if s.sent is not None]
        if sent and self._answer and reason == "stop":
            texts = "".join(self._answer), "".join(account.reasoning), self._question
            account.contradictions = await contradictions(sent, *texts, self._waiting.working_gates)
        if account.contradictions:
            yield self._voice.update(BREAK + account.correction)
        account.ending, account.finished = self._ending(bool(sent)), True

    def _stop_drafting(self) -> None:
        if self._thinking and self._drafting:
            self._drafting.cancel()
        self._thinking = False

    def _ending(self, has_updates: bool) -> Finding | None:
        task = self._drafting
        crash = task.exception() if task and task.done() and not task.cancelled() else None
        if failure := self._drafter.failure or self._waiting.failure or crash:
            return Finding.failed("sidecar_failed", f"Updates stopped or went unchecked: {failure}")
        if self._silent or has_updates:
            return self._silent
        return Finding.skipped("no_updates", "The answer began before any update was ready.")
