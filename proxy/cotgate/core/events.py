"""The events that stages see. They belong to no one protocol, and are immutable."""

from collections.abc import AsyncGenerator, Sequence
from typing import Literal, NamedTuple, Self

import msgspec

from cotgate.text.jsontext import Json
from cotgate.text.tokens import Tokens

ReasoningMode = Literal["auto", "field", "tags", "open_tags", "content", "none"]
TAGGED_MODES = ("auto", "tags", "open_tags")


class NativeFrame(NamedTuple):
    """A frame in the client's own protocol, where that is not chat, and its place in the reply.

    A plain reply is read as the stream that would have built it; `whole` is then its body.
    """

    number: int
    data: Json
    whole: bytes | None = None


class Frame(msgspec.Struct, eq=False):
    """One unit from the upstream: an SSE event, or the whole body of a plain reply.

    A stage meets one as an event's `source`, and should only compare it by identity, to tell which
    events arrived together. If all its `events` come out of the chain in order and untouched, the
    client gets `raw`, byte for byte. `attempt` is the index of its call in `Exchange.attempts`.
    """

    raw: bytes
    streamed: bool = True
    attempt: int = 0
    events: Sequence["Event"] = ()
    native: NativeFrame | None = None

    def __repr__(self) -> str:
        return f"<Frame of {len(self.raw)} bytes>"


class Event(msgspec.Struct, frozen=True, kw_only=True):
    """A piece of a reply, the same for every protocol and for streamed and plain replies.

    Events are immutable: use `replace` to change one. `choice` is the index of the answer that it
    belongs to, and `block` numbers the runs of reasoning, text and tool calls within that choice.
    `source` is the upstream's frame that it came in, or None if a stage made it.
    """

    choice: int = 0
    block: int = 0
    source: Frame | None = None

    def replace(self, **changes: object) -> Self:
        """A changed copy. It keeps its source, so the frame's unknown fields are still sent."""
        return msgspec.structs.replace(self, **changes)

    @property
    def written(self) -> bool:
        """Whether a stage made or changed this event."""
        return self.source is None or not any(event is self for event in self.source.events)


class Text(Event, frozen=True):
    """A piece of the answer. A piece may end anywhere, even within a word."""

    text: str


class Reasoning(Event, frozen=True):
    """A piece of the model's reasoning, however the server sent it.

    `form` is where it travels: the name of a field, `both` (vLLM's two fields), `tags`, or `parts`.
    `tag` is markup such as `<think>`, which goes or stays with the reasoning. `summary` marks text
    that is not the raw trace. `native` holds the provider's own fields for it.

    A block that has a `signature` must be passed on or withheld whole, or the request fails.
    """

    text: str
    form: str = "reasoning_content"
    tag: str = ""
    summary: bool = False
    signature: str | None = None
    native: Json | None = None


class ToolCall(Event, frozen=True):
    """A piece of a tool call. The pieces of one call share a `block`.

    Their `arguments`, joined, are the call's JSON. Usually only the first has `id` and `name`.
    `native` holds the provider's own fields for it.
    """

    id: str | None = None
    name: str | None = None
    arguments: str = ""
    native: Json | None = None


class Usage(Event, frozen=True):
    """The tokens of the whole reply so far. A later one replaces an earlier one."""

    tokens: Tokens


class Finish(Event, frozen=True):
    """The end of one choice. A stage must pass it on.

    `reason` is a chat completion's finish reason, such as `stop`, `length` or `tool_calls`.
    `logprob` is that of all the choice's tokens, if a plain reply gives it.
    """

    reason: str
    logprob: float | None = None


class Opaque(Event, frozen=True):
    """Anything else in a reply, such as a role, a keep-alive or an unknown field. Pass it on."""


Events = AsyncGenerator[Event, None]
"""A reply as it arrives: an async generator of events. A plain reply's all come at once."""
