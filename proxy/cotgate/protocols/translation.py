"""Between a chat-shaped request and another protocol's, changing no more than a stage did."""

import hashlib
import re
from collections.abc import Iterable
from typing import Any, ClassVar

from cotgate.core.request import OriginalRequest, Protocol, Request, Turn
from cotgate.errors import GatewayError
from cotgate.text.jsontext import Json, dumps, objects_in

_CHAT_ONLY = ("functions", "web_search_options", "audio")
_LONGEST_ID = 64
_SYSTEM_ROLES = ("system", "developer")


class Translator:
    """One protocol's requests. `system` and `conversation` name its fields for those."""

    protocol: ClassVar[Protocol]
    system: ClassVar[str]
    conversation: ClassVar[str]
    own_fields: ClassVar[frozenset[str]]

    def __init__(self, given: Json) -> None:
        """`given` is the client's body if it came in this protocol, and otherwise empty."""
        self.given = given
        self.gaps: list[str] = []

    def read_fields(self, body: Json) -> Json:
        raise NotImplementedError

    def read_turns(self, body: Json) -> list[Turn]:
        """The system field is a turn with no items."""
        raise NotImplementedError

    def write_fields(self, view: Json) -> Json:
        raise NotImplementedError

    def write_system(self, messages: list[Json]) -> Any:
        raise NotImplementedError

    def write_items(self, messages: list[Json]) -> list[Json]:
        raise NotImplementedError

    @classmethod
    def read(cls, body: Json, raw: bytes | None) -> Request:
        """Fields that the protocol does not define are a server's own, and are kept."""
        reader = cls(body)
        try:
            fields, turns = reader.read_fields(body), reader.read_turns(body)
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            cause = (
                f"{error} is missing" if type(error) is KeyError else "a value has the wrong type"
            )
            raise invalid(f"This is not a /v1/{cls.protocol} request: {cause}.") from None
        view = {name: value for name, value in body.items() if name not in cls.own_fields}
        view |= present(fields) | {"messages": [m for turn in turns for m in turn.messages]}
        return Request(
            view, None, OriginalRequest(cls.protocol, body, raw, view, turns, reader.gaps)
        )

    @classmethod
    def write(cls, request: Request) -> bytes:
        view, original = dict(request.body), request.original
        if original is None or original.protocol != cls.protocol:
            original = OriginalRequest(cls.protocol, {}, None, {}, [], [])
        elif view == original.view:
            return original.raw or dumps(original.body)
        if view.get("n") not in (None, 1):
            raise unsupported('"n" above 1', f"/v1/{cls.protocol} gives one answer")
        for name in filter(view.get, _CHAT_ONLY):
            raise unsupported(f'"{name}"', f"the model is served at /v1/{cls.protocol}")
        try:
            return dumps(cls(original.body)._patched(original, view))
        except (KeyError, TypeError, AttributeError, ValueError):
            raise invalid(f"The request can't be written for /v1/{cls.protocol}.") from None

    def _patched(self, original: OriginalRequest, view: Json) -> Json:
        removed = original.view.keys() - view.keys() - self.own_fields
        body = {name: value for name, value in original.body.items() if name not in removed}
        before = self.write_fields(original.view) if original.view else {}
        for name, value in self.write_fields(view).items():
            if value is None and before.get(name) is not None:
                body.pop(name, None)
            elif value != before.get(name):
                body[name] = value
        if view.get("messages") != original.view.get("messages"):
            self._write_conversation(body, original.turns, objects_in(view.get("messages")))
        return body

    def _write_conversation(self, body: Json, turns: list[Turn], messages: list[Json]) -> None:
        """A turn whose messages are still there goes as it came, with all that we don't know."""
        known = {id(turn.messages[0]): turn for turn in turns if turn.messages}
        if not (messages and id(messages[0]) in known and not known[id(messages[0])].items):
            body.pop(self.system, None)
            opening = (m.get("role") in _SYSTEM_ROLES and id(m) not in known for m in messages)
            if count := [*opening, False].index(False):
                body[self.system], messages = self.write_system(messages[:count]), messages[count:]
        items: list[Any] = []
        place = written = 0
        while place < len(messages):
            turn = known.get(id(messages[place]))
            unchanged = turn and messages[place : place + len(turn.messages)] == turn.messages
            if turn and unchanged and (turn.items or self.system in body):
                items += self.write_items(messages[written:place]) + turn.items
                place = written = place + len(turn.messages)
            else:
                place += 1
        body[self.conversation] = items + self.write_items(messages[written:])


def present(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def picked(fields: Json, names: Iterable[str]) -> Json:
    return {name: fields[name] for name in names if fields.get(name) is not None}


def as_text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(type(value))
    return value


def as_parts(content: Any) -> list[Json]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    return list(content or ())


def as_content(parts: list[Json]) -> str | list[Json]:
    """A string where that says the same, since every server takes one."""
    if all(part.keys() == {"type", "text"} and part["type"] == "text" for part in parts):
        return "\n".join(part["text"] for part in parts)
    return parts


def portable_id(given: object) -> str:
    """Providers differ in the length and the letters that they allow in an id."""
    text = str(given)
    if len(text) <= _LONGEST_ID and re.fullmatch(r"[\w-]+", text, re.ASCII):
        return text
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]


def tool_call(call_id: str, name: str, arguments: str) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def invalid(message: str) -> GatewayError:
    return GatewayError(400, "invalid_request", message)


def unsupported(what: str, why: str) -> GatewayError:
    return GatewayError(400, "unsupported_feature", f"The request has {what}, but {why}.")
