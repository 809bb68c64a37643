"""A request in another protocol, read as the chat request that says the same."""

from typing import ClassVar

from cotgate.core.request import OriginalRequest, Protocol, Request, Turn
from cotgate.protocols.errors import invalid
from cotgate.protocols.fields import without_nulls
from cotgate.text.jsontext import Json


class RequestReader:
    """For one request. It notes in `gaps` whatever a chat request can't say."""

    protocol: ClassVar[Protocol]
    own_fields: ClassVar[frozenset[str]]

    def __init__(self, given: Json) -> None:
        self.given = given
        self.gaps: list[str] = []
        self.may_search = False

    def read_fields(self, body: Json) -> Json:
        raise NotImplementedError

    def read_turns(self, body: Json) -> list[Turn]:
        """The system field is a turn with no items. A list of tools is one with no messages."""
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
        view |= without_nulls(fields) | {"messages": [m for turn in turns for m in turn.messages]}
        original = OriginalRequest(
            cls.protocol, body, raw, view, turns, reader.gaps, reader.may_search
        )
        return Request(view, None, original)
