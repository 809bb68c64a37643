"""A chat-shaped request, written in another protocol with no more changes than a stage made."""

from collections import deque
from typing import Any, ClassVar

from cotgate.core.request import SYSTEM_ROLES, OriginalRequest, Protocol, Request, Turn
from cotgate.protocols.errors import invalid, unsupported
from cotgate.text.jsontext import Json, dumps, objects_in

_CHAT_ONLY = ("functions", "web_search_options", "audio")


class RequestWriter:
    """For one protocol. `system` and `conversation` name its fields for those."""

    protocol: ClassVar[Protocol]
    system: ClassVar[str]
    conversation: ClassVar[str]
    own_fields: ClassVar[frozenset[str]]

    def __init__(self, given: Json) -> None:
        """`given` is the client's body if it came in this protocol, and otherwise empty."""
        self.given = given

    def write_fields(self, view: Json) -> Json:
        raise NotImplementedError

    def write_system(self, messages: list[Json]) -> Any:
        raise NotImplementedError

    def write_items(self, messages: list[Json]) -> list[Json]:
        raise NotImplementedError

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
        if _has_custom_tool(view):
            raise unsupported("a custom tool", f"the model is served at /v1/{cls.protocol}")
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
            opening = (m.get("role") in SYSTEM_ROLES and id(m) not in known for m in messages)
            if count := [*opening, False].index(False):
                body[self.system], messages = self.write_system(messages[:count]), messages[count:]
        # Items with no message, such as a list of tools, stay beside a neighbour that is kept.
        no_messages = deque((n, turn.items) for n, turn in enumerate(turns) if not turn.messages)
        numbers = {id(turn): number for number, turn in enumerate(turns)}
        items = _following(no_messages, 0 if turns and not turns[0].items else -1)
        place = written = 0
        while place < len(messages):
            turn = known.get(id(messages[place]))
            unchanged = turn and messages[place : place + len(turn.messages)] == turn.messages
            if turn and unchanged and (turn.items or self.system in body):
                items += self.write_items(messages[written:place])
                while no_messages and no_messages[0][0] < numbers[id(turn)]:
                    items += no_messages.popleft()[1]
                items += turn.items + _following(no_messages, numbers[id(turn)])
                place = written = place + len(turn.messages)
            else:
                place += 1
        items += self.write_items(messages[written:])
        body[self.conversation] = items + [item for _, rest in no_messages for item in rest]


def _has_custom_tool(view: Json) -> bool:
    """Only a chat client's view has one: another protocol's are read as functions."""
    calls = (c for m in objects_in(view.get("messages")) for c in objects_in(m.get("tool_calls")))
    return any(each.get("type") == "custom" for each in (*objects_in(view.get("tools")), *calls))


def _following(no_messages: deque[tuple[int, list[Any]]], number: int) -> list[Any]:
    """Takes the items of the turns that come straight after the one with this number."""
    items: list[Any] = []
    while no_messages and no_messages[0][0] == number + 1:
        number, more = no_messages.popleft()
        items += more
    return items
