"""The part of a request that may be edited."""

from dataclasses import dataclass

from cotgate import Request, StopCheck
from cotgate.text import Json, pattern_matches

LONGEST = 20_000


def _editable(whole: str, pattern: str | None) -> tuple[int, int]:
    found = next(pattern_matches(pattern or r"(?s).+", whole), None)
    return found.span(1 if found.re.groups else 0) if found else (0, 0)


@dataclass(frozen=True)
class Subject:
    """`text` stands between `before` and `after`, in one part of one of the `messages`."""

    messages: list[Json]
    place: int
    part: int | None
    before: str
    text: str
    after: str
    pattern: str | None

    @classmethod
    def of(cls, request: Request, pattern: str | None) -> "Subject":
        """In the last user message: all its text, or the pattern's first group, or its match."""
        messages = [m for m in request.body.get("messages") or () if isinstance(m, dict)]
        place = max((n for n, m in enumerate(messages) if m.get("role") == "user"), default=None)
        content = None if place is None else messages[place].get("content")
        parts = enumerate(content) if isinstance(content, list) else ()
        texts: list[tuple[int | None, object]] = [(None, content)]
        texts += [(n, part.get("text")) for n, part in parts if isinstance(part, dict)]
        for part, whole in reversed([(n, text) for n, text in texts if isinstance(text, str)]):
            start, end = _editable(whole, pattern)
            if end - start > LONGEST:
                raise StopCheck("too_long", f"The text to edit is over {LONGEST:,} characters.")
            if place is not None and (text := whole[start:end]).strip():
                return cls(messages, place, part, whole[:start], text, whole[end:], pattern)
        raise StopCheck("nothing_to_edit", "The last user message has no text that may be edited.")

    def can_hold(self, text: str) -> bool:
        """Whether `text` stays inside the part, and so can't stand in for what is fixed."""
        start = len(self.before)
        return _editable(self.message_text(text), self.pattern) == (start, start + len(text))

    def message_text(self, text: str) -> str:
        return self.before + text + self.after

    def conversation(self, text: str) -> list[Json]:
        message = self.messages[self.place]
        content: object = self.message_text(text)
        if self.part is not None:
            parts = enumerate(message["content"])
            content = [part | {"text": content} if n == self.part else part for n, part in parts]
        edited = message | {"content": content}
        return [*self.messages[: self.place], edited, *self.messages[self.place + 1 :]]
