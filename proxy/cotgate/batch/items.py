"""What a row asks for: a conversation, and perhaps its logged reply and the right answer."""

import msgspec

from cotgate.core.events import Frame, ReasoningMode
from cotgate.core.reply import Reply, ReplyBuilder
from cotgate.protocols.chat.decode import ChatDecoder
from cotgate.text.jsontext import Json


class Item(msgspec.Struct, omit_defaults=True):
    """One row as an audit needs it: the conversation, and what else the row gave.

    `completion` is the logged reply, in the shape that a server sends. `model` is the one that the
    row names.
    """

    messages: list[Json]
    id: str | None = None
    request: Json = {}
    completion: Json | None = None
    expected: str | None = None
    model: str | None = None

    def logged_reply(self, mode: ReasoningMode, limit: int) -> Reply:
        """Decoded as a live reply is, so tags and each provider's fields mean the same."""
        builder = ReplyBuilder(limit, mode)
        decoder = ChatDecoder(mode, streamed=False)
        for event in decoder.feed(Frame(b"", False, 0), self.completion or {}) + decoder.flush():
            builder.add(event)
        return builder.build()
