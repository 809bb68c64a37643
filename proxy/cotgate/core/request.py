"""A request: its raw body, and a view that does not depend on the protocol."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from cotgate.text.jsontext import Json, dumps, objects_in

SYSTEM_ROLES = ("system", "developer")
Protocol = Literal["chat", "responses", "messages"]
_SERVERS_JSON_FIELDS = ("guided_json", "structured_outputs", "json_schema")


class Message(NamedTuple):
    """A message's role, such as `user`, and its text without images or other parts."""

    role: str
    text: str


class Turn(NamedTuple):
    """Items of a conversation in another protocol, and the chat messages that say the same."""

    items: list[Any]
    messages: list[Json]


class OriginalRequest(NamedTuple):
    """A request as it came in another protocol. `gaps` names what its chat `view` can't say.

    With `may_search`, it offers the provider's web search, which the view does without. That
    becomes a gap only if the reply uses it.
    """

    protocol: Protocol
    body: Json
    raw: bytes | None
    view: Json
    turns: list[Turn]
    gaps: list[str]
    may_search: bool = False


class Request:
    """A request to a model, in the shape of chat completions whatever the client spoke.

    `model` is the name that it asks for, and `stream` whether it wants a streamed reply. `original`
    is the request as it came, if that was in another protocol.

    Never change it in place, since the bytes that came in would be sent. Use `replace`.
    """

    __slots__ = ("_fields", "_raw", "model", "original", "stream")

    def __init__(
        self, body: Json, raw: bytes | None = None, original: OriginalRequest | None = None
    ) -> None:
        self._fields = body
        self.original = original
        self._raw = raw
        model = body.get("model")
        self.model: str = model if isinstance(model, str) else ""
        self.stream: bool = body.get("stream") is True

    @property
    def body(self) -> Mapping[str, Any]:
        """Its top-level fields, read-only. Copy a list or an object in it before changing that."""
        return MappingProxyType(self._fields)

    @property
    def raw(self) -> bytes:
        """`body` as JSON. For a chat request that nothing changed, these are the client's bytes."""
        if self._raw is None:
            self._raw = dumps(self._fields)
        return self._raw

    @property
    def size(self) -> int:
        """About the bytes of its body."""
        return len(self._raw or (self.original and self.original.raw) or self.raw)

    @property
    def messages(self) -> list[Message]:
        """Each message's role and text, without images or other parts."""
        return [
            Message(str(message.get("role")), text_of(message.get("content")))
            for message in objects_in(self._fields.get("messages"))
        ]

    @property
    def wants_json(self) -> bool:
        """Whether the reply's text must be one JSON value."""
        wanted = self._fields.get("response_format")
        formatted = isinstance(wanted, dict) and wanted.get("type", "text") != "text"
        return formatted or any(map(self._fields.get, _SERVERS_JSON_FIELDS))

    @property
    def output_limit(self) -> int | None:
        """Its `max_completion_tokens` or `max_tokens`, if that is a positive integer."""
        limit = self._fields.get("max_completion_tokens") or self._fields.get("max_tokens")
        return limit if type(limit) is int and limit > 0 else None

    def replace(self, **fields: Any) -> "Request":
        """A copy with these top-level fields set."""
        return Request(self._fields | fields, None, self.original)

    def without(self, *names: str) -> "Request":
        """A copy that lacks these top-level fields."""
        kept = {name: value for name, value in self._fields.items() if name not in names}
        return Request(kept, None, self.original)


def with_addition(messages: list[Json], addition: str) -> list[Json]:
    """A copy of the messages with `addition` at the end of the last one, if that is the user's.

    Otherwise it is added as a new user message. `messages` must not be empty.
    """
    *earlier, last = messages
    if last.get("role") != "user":
        return [*messages, {"role": "user", "content": addition}]
    return [*earlier, _extended(last, addition)]


def with_instruction(messages: list[Any], instruction: str) -> list[Any]:
    """A copy of the messages with `instruction` at the end of the opening system message.

    One is added only if there is none, since some chat templates allow only one.
    """
    first = messages[0] if messages and isinstance(messages[0], dict) else {}
    if first.get("role") not in SYSTEM_ROLES:
        return [{"role": "system", "content": instruction}, *messages]
    return [_extended(first, instruction), *messages[1:]]


def _extended(message: Json, addition: str) -> Json:
    content = message.get("content")
    if isinstance(content, list):
        return message | {"content": [*content, {"type": "text", "text": addition}]}
    return message | {"content": f"{content}\n\n{addition}" if content else addition}


def text_of(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(p["text"] for p in objects_in(content) if isinstance(p.get("text"), str))
