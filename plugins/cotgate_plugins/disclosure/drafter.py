"""The `sidecar` mode: a second call drafts updates while an unchanged model thinks."""

import asyncio
import re
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial

from cotgate import SideCallError, StopCheck, ask_judge
from cotgate.llm import excerpt
from cotgate.text import normalise
from cotgate_plugins.disclosure import prompts
from cotgate_plugins.disclosure.event_loop import TimeSlice, off_loop_if_long
from cotgate_plugins.disclosure.report import ChoiceReport
from cotgate_plugins.disclosure.sentence_queue import (
    CHARACTERS_A_TOKEN,
    PublicSentence,
    SentenceQueue,
)
from cotgate_plugins.disclosure.sentences import Clauses, Sentences

_DRAFT_TOKENS = 40
_LONGEST_DRAFT = 600
_QUESTION_CHARACTERS = 600
_NOTES_CHARACTERS = 1200
_MOST_SENTENCES = 2
_NO_UPDATE = re.compile(r"NONE|(?i:^\W*none(?! of)|\bno (?:\w+ )?result|</?(?:think|speak))")


class Drafter:
    """`run` works beside the main stream, one call at a time, until it is cancelled.

    A draft reads only the reasoning since the last, so the cost grows no faster than the trace.
    """

    def __init__(self, queue: SentenceQueue, report: ChoiceReport, question: str) -> None:
        self.failure: str | None = None
        self._queue = queue
        self._report = report
        self._question = excerpt(question, _QUESTION_CHARACTERS)
        self._clauses = Clauses()
        self._unread: deque[str] = deque()
        self._arrived = asyncio.Event()
        self._notes = ""
        self._undrafted = 0
        self._time_slice = TimeSlice()
        self._said: set[str] = set()

    def think(self, text: str) -> None:
        self._unread.append(text)
        self._arrived.set()

    async def run(self, offer: Callable[[PublicSentence], Awaitable[None]]) -> None:
        interval = self._report.settings.draft_every * CHARACTERS_A_TOKEN
        try:
            while not self._queue.is_closed:
                await self._arrived.wait()
                await self._catch_up(offer)
                if self._undrafted >= interval and not self._queue.is_closed:
                    await self._replace_stuck(await self._draft(), offer)
        except (SideCallError, StopCheck) as error:
            self.failure = str(error)

    async def _catch_up(self, offer: Callable[[PublicSentence], Awaitable[None]]) -> None:
        self._arrived.clear()
        while self._unread:
            text = self._unread.popleft()
            for step in await off_loop_if_long(len(text), partial(self._clauses.feed, text)):
                self._notes = (self._notes + step)[-_NOTES_CHARACTERS:]
                self._undrafted += len(step)
                await self._queue.think(step)
                await self._time_slice.yield_if_spent()
        async for sentence in self._queue.ready():
            await offer(sentence)

    async def _draft(self) -> list[PublicSentence]:
        prompt = prompts.DRAFT.format(question=self._question, notes=self._notes.strip())
        self._notes, self._undrafted = "", 0
        client, model = self._report.work.client, self._report.settings.drafter
        text = await ask_judge(
            client, model, prompt, _DRAFT_TOKENS, examples=prompts.DRAFT_EXAMPLES, purpose="draft"
        )
        text, drafts = text[:_LONGEST_DRAFT], []
        # What has no full stop may have been cut in the middle of a figure.
        for said in (
            [] if _NO_UPDATE.search(text) else Sentences().feed(text.replace("**", "") + " ")
        ):
            block, position = len(self._report.sentences), self._report.timeline.position
            draft = PublicSentence(said.strip(), block, written=position)
            if not draft.filler and normalise(said) not in self._said:
                self._said.add(normalise(said))
                drafts.append(draft)
        return drafts[:_MOST_SENTENCES]

    async def _replace_stuck(
        self, drafts: list[PublicSentence], offer: Callable[[PublicSentence], Awaitable[None]]
    ) -> None:
        """One bad draft must not silence all that come after it."""
        pending = self._queue.pending
        while drafts and pending and pending[0].failed:
            stuck = pending.popleft()
            stuck.outcome = "dropped"
            self._said.discard(normalise(stuck.text))
        for draft in drafts:
            self._report.sentences.append(draft)
            self._queue.push(draft)
        await self._catch_up(offer)
