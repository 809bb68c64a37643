"""The protocols that clients and upstreams speak."""

from collections.abc import Callable
from typing import NamedTuple

from cotgate.core.flow import FlowState
from cotgate.core.request import Protocol, Request
from cotgate.protocols.as_chat import ReplyReader
from cotgate.protocols.blocks import BlockEncoder
from cotgate.protocols.chat.encode import ChatEncoder
from cotgate.protocols.messages.decode import MessagesReplyReader
from cotgate.protocols.messages.encode import MessagesEncoder
from cotgate.protocols.messages.read_request import MessagesRequestReader
from cotgate.protocols.messages.write_request import MessagesRequestWriter
from cotgate.protocols.responses.decode import ResponsesReplyReader
from cotgate.protocols.responses.encode import ResponsesEncoder
from cotgate.protocols.responses.read_request import ResponsesRequestReader
from cotgate.protocols.responses.write_request import ResponsesRequestWriter
from cotgate.text.jsontext import Json


class Codec(NamedTuple):
    """`path` follows /v1/. Chat needs no `reader`: events are made from its chunks."""

    path: str
    read: Callable[[Json, bytes | None], Request]
    write: Callable[[Request], bytes]
    encoder: Callable[[FlowState], ChatEncoder | BlockEncoder]
    reader: type[ReplyReader] | None = None


CODECS: dict[Protocol, Codec] = {
    "chat": Codec("chat/completions", Request, lambda request: request.raw, ChatEncoder),
    "responses": Codec(
        "responses",
        ResponsesRequestReader.read,
        ResponsesRequestWriter.write,
        ResponsesEncoder,
        ResponsesReplyReader,
    ),
    "messages": Codec(
        "messages",
        MessagesRequestReader.read,
        MessagesRequestWriter.write,
        MessagesEncoder,
        MessagesReplyReader,
    ),
}
