"""Moving a trace between `<think>` tags and a field."""

from collections.abc import Iterator

from cotgate import Event, Finish, Reasoning, Text, ToolCall


class Converter:
    """One choice's. With no `form`, the trace is dropped."""

    def __init__(self, form: str | None) -> None:
        self._form = form
        self._source: str | None = None
        self._open = False
        self._trims = False

    def feed(self, event: Event) -> Iterator[Event]:
        if isinstance(event, Reasoning):
            # The line breaks after a block belong to it.
            self._trims = event.form == "tags" and self._form != "tags"
            yield from self._convert(event) if self._form else ()
            return
        if self._open and isinstance(event, Text | ToolCall | Finish):
            self._open = False
            yield _tag("</think>", event)
        if self._trims and isinstance(event, Text):
            text = event.text.lstrip("\r\n")
            self._trims = not text
            event = event if text == event.text else event.replace(text=text)
        yield event

    def _convert(self, event: Reasoning) -> Iterator[Event]:
        kind = "tags" if event.form == "tags" else "field"
        first, self._source = self._source is None, self._source or kind
        if kind != self._source:
            return  # The server sends the trace both ways.
        if self._form != "tags":
            native = None if event.form == "parts" else event.native
            same = event.form == self._form
            if same or event.text or native:
                yield event if same else event.replace(form=self._form, tag="", native=native)
        elif kind == "tags":
            if first and not event.tag:
                yield _tag("<think>", event)  # The template wrote it, so the reply has none.
            yield event
        elif event.text:
            if not self._open:
                self._open = True
                yield _tag("<think>", event)
            yield event.replace(form="tags", signature=None, native=None)


def _tag(tag: str, beside: Event) -> Reasoning:
    return Reasoning("", "tags", tag, choice=beside.choice, source=beside.source)
