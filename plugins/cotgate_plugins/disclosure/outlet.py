"""Sending released sentences: joining blocks, and telling updates from the final answer."""

from cotgate import Event
from cotgate_plugins.disclosure.timeline import Timeline
from cotgate_plugins.disclosure.voice import Voice
from cotgate_plugins.disclosure.waiting import Sentence

BREAK = "\n\n"


class Outlet:
    """Where updates don't go to `content`, a speak block waits until it is known not to be last."""

    def __init__(self, voice: Voice, timeline: Timeline) -> None:
        self._voice = voice
        self._timeline = timeline
        self._undecided: list[Sentence] = []
        self._latest_update: list[Sentence] = []
        self._updates_through = -1
        self._answered = False
        self._last: dict[bool, tuple[int, str]] = {}
        self._gap = ""

    def relay(self, text: str, block: int) -> None:
        """Note text that went to `content` as it came."""
        self._timeline.relay(len(text), block)
        self._last[True], self._answered = (block, text[-1:]), True

    def send(self, sentence: Sentence) -> list[Event]:
        if self._voice.routing.updates_in_content or not sentence.tagged:
            return self._say(sentence, to_content=True)
        if sentence.block > self._updates_through:
            self._undecided.append(sentence)
            return []
        if self._latest_update and self._latest_update[-1].block != sentence.block:
            self._latest_update.clear()
        self._latest_update.append(sentence)
        return self._say(sentence, to_content=False)

    def skip(self, text: str) -> None:
        """The white space that text leaves behind, when it is not sent itself."""
        lead = text[: len(text) - len(text.lstrip())]
        self._gap = lead if lead.count("\n") >= self._gap.count("\n") else self._gap

    def more_follows(self, block: int) -> list[Event]:
        self._updates_through = block
        waiting, self._undecided = self._undecided, []
        return [event for sentence in waiting for event in self.send(sentence)]

    def end(self) -> list[Event]:
        """If the model thought on after its last speak block, that block is the answer too."""
        answer = self._undecided or ([] if self._answered else self._latest_update)
        return [event for sentence in answer for event in self._say(sentence, to_content=True)]

    def _say(self, sentence: Sentence, *, to_content: bool) -> list[Event]:
        words = sentence.text.lstrip()
        self.skip(sentence.text)
        lead, self._gap = self._gap, ""
        block, ending = self._last.get(to_content, (None, ""))
        if block is None:
            lead = BREAK if not to_content and self._voice.routing.shows_trace else ""
        elif block != sentence.block and not lead and not ending.isspace():
            lead = BREAK
        self._last[to_content] = sentence.block, words[-1:]
        self._answered |= to_content
        if sentence.sent is None:
            sentence.sent = self._timeline.position
            if not sentence.filler:
                self._timeline.release(len(words), sentence.block)
        say = self._voice.answer if to_content else self._voice.update
        return [say(lead + words)]
