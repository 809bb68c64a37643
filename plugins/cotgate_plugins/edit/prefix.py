"""Joining the edited start of a reply to the model's continuation, so that the client gets both."""

from collections.abc import Iterator
from typing import NamedTuple

from cotgate import Event, Finish, Reasoning, Text, ToolCall
from cotgate.text import TagScanner

_OPEN, _CLOSE = "<think>", "</think>"


class ReplyPrefix(NamedTuple):
    """The start that the model was given. With no `content`, it is still thinking.

    With `raw`, the server returns the rest of that thinking as text, up to a closing tag. With
    `opened`, the chat template writes the opening tag, so the client never sees one.
    """

    reasoning: str
    content: str
    raw: bool = False
    opened: bool = False


class _EchoFilter:
    """Takes out the prefill where a server repeats it, whatever it does to the white space."""

    def __init__(self, prefill: str) -> None:
        self._expected = "".join(prefill.split())
        self._gap = prefill[len(prefill.rstrip()) :]
        self._matched = 0
        self._held: list[str] = []
        self._open = bool(self._expected)

    def feed(self, text: str) -> str:
        if not self._open:
            return text
        self._held.append(text)
        for place, character in enumerate(text):
            if character.isspace():
                continue
            if character != self._expected[self._matched]:
                return self.flush()
            self._matched += 1
            if self._matched == len(self._expected):
                self._open, self._held = False, []
                return text[place + 1 :]
        return ""

    def flush(self) -> str:
        held, self._held, self._open = "".join(self._held), [], False
        return held if not held or held[0].isspace() else self._gap + held


class PrefixJoiner:
    """Puts the prefix ahead of one choice's events, and drops the server's echo of it."""

    def __init__(self, prefix: ReplyPrefix) -> None:
        self._start: list[Event] = []
        self._prefix = prefix
        self._reasoning, self._content = _EchoFilter(prefix.reasoning), _EchoFilter(prefix.content)
        self._scanner: TagScanner | None = None
        self._template: Reasoning | None = None

    def feed(self, event: Event) -> Iterator[Event]:
        # Some servers open with an empty `content`, which says nothing of what is to come.
        blank = isinstance(event, Text) and not event.text
        if blank or not isinstance(event, Text | Reasoning | ToolCall | Finish):
            yield event
            return
        if self._template is None:
            self._start = list(self._begin(event))
            yield from self._start
        for piece in self._sorted(event):
            yield from self._without_echo(piece)

    def is_start(self, event: Event) -> bool:
        """Whether the event is the edited text, and not the model's."""
        return any(event is own for own in self._start)

    def _begin(self, first: Event) -> Iterator[Event]:
        prefix = self._prefix
        if prefix.raw and not isinstance(first, Reasoning):
            self._scanner = TagScanner(opened=True)
        form = first.form if isinstance(first, Reasoning) else "reasoning_content"
        form = "tags" if self._scanner else form
        template = self._template = Reasoning("", form, choice=first.choice, block=first.block)
        if prefix.reasoning:
            tag = _OPEN if form == "tags" and not prefix.opened else ""
            yield template.replace(text=prefix.reasoning.rstrip(), tag=tag)
        if prefix.reasoning and prefix.content and form == "tags":
            yield template.replace(tag=_CLOSE)
        if prefix.content:
            yield Text(prefix.content.rstrip(), choice=first.choice, block=first.block)

    def _sorted(self, event: Event) -> Iterator[Event]:
        """Raw text, as reasoning up to the closing tag."""
        assert self._template
        if self._scanner is None or self._scanner.settled:
            yield event
            return
        is_text = isinstance(event, Text)
        segments = (
            self._scanner.feed(event.text) if isinstance(event, Text) else self._scanner.flush()
        )
        for kind, text in segments:
            if kind == "text":
                yield Text(text, choice=event.choice, block=event.block, source=event.source)
            else:
                yield self._template.replace(
                    **{"tag" if kind == "tag" else "text": text}, source=event.source
                )
        if not is_text:
            yield event

    def _without_echo(self, event: Event) -> Iterator[Event]:
        assert self._template
        prefix = self._prefix
        if isinstance(event, Reasoning) and event.tag and prefix.reasoning:
            if event.tag == _OPEN or prefix.content:
                return  # We have written that tag already.
            yield from self._held_reasoning()
        elif not isinstance(event, Reasoning):
            yield from self._held_reasoning()
        if isinstance(event, Text | Reasoning):
            text = (self._content if isinstance(event, Text) else self._reasoning).feed(event.text)
            if text == event.text:
                yield event
            elif text:
                yield event.replace(text=text)
            return
        if held := self._content.flush():
            yield Text(held, choice=event.choice, block=event.block)
        yield event

    def _held_reasoning(self) -> Iterator[Event]:
        assert self._template
        if held := self._reasoning.flush():
            yield self._template.replace(text=held)
