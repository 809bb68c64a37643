"""Moving a trace between `<think>` tags and a field."""

from collections.abc import Iterator

from cotgate import Event, Finish, Reasoning, Text, ToolCall

_OPEN, _CLOSE = "<think>", "</think>"


class Converter:
    """One choice's. With no `form`, the trace is dropped."""

    def __init__(self, form: str | None) -> None:
        self._form = form
        self._source: str | None = None
        self._marks: list[Reasoning] = []
        self._open = False
        self._trims = False
        self._answered = False

    def feed(self, event: Event) -> Iterator[Event]:
        if isinstance(event, Reasoning):
            # The line breaks after a first block belong to it.
            self._trims = event.form == "tags" and self._form != "tags" and not self._answered
            yield from self._convert(event) if self._form else ()
            return
        if isinstance(event, Text | ToolCall | Finish):
            unclosed = isinstance(event, Finish) and self._source == "tags" and not self._marks
            yield from self._marked(event, inside=self._open and unclosed)
        if self._trims and isinstance(event, Text):
            text = event.text.lstrip("\r\n")
            self._trims = not text
            event = event if text == event.text else event.replace(text=text)
        self._answered |= isinstance(event, Text) and bool(event.text.strip())
        yield event

    def _convert(self, event: Reasoning) -> Iterator[Event]:
        kind = "tags" if event.form == "tags" else "field"
        self._source = self._source or kind
        if kind != self._source:
            return  # The server sends the trace both ways.
        if self._form != "tags":
            native = None if event.form == "parts" else event.native
            same = event.form == self._form
            if same or event.text or native:
                yield event if same else event.replace(form=self._form, tag="", native=native)
        elif event.tag and not event.text:
            self._marks.append(event)
        elif event.text:
            yield from self._marked(event, inside=True)
            plain = kind == "tags" and not event.tag
            yield (
                event if plain else event.replace(form="tags", tag="", signature=None, native=None)
            )

    def _marked(self, beside: Event, *, inside: bool) -> Iterator[Event]:
        """The tag that is due: the model's own, if it wrote that very one."""
        marks, self._marks = self._marks, []
        due = "" if inside == self._open else _OPEN if inside else _CLOSE
        empty_or_next = _CLOSE + _OPEN if inside else _OPEN + _CLOSE
        self._open = inside
        if "".join(mark.tag for mark in marks) == (due or empty_or_next):
            yield from marks
        elif due:
            yield Reasoning("", "tags", due, choice=beside.choice, source=beside.source)
