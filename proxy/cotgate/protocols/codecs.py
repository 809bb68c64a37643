"""The protocols that clients and upstreams speak."""

from collections.abc import Callable
from typing import NamedTuple

from cotgate.core.flow import FlowState
from cotgate.core.request import Protocol, Request
from cotgate.protocols.as_chat import Reader
from cotgate.protocols.blocks import BlockEncoder
from cotgate.protocols.chat.encode import ChatEncoder
from cotgate.protocols.messages.decode import MessagesReader
from cotgate.protocols.messages.encode import MessagesEncoder
from cotgate.protocols.messages.request import MessagesTranslator
from cotgate.protocols.responses.decode import ResponsesReader
from cotgate.protocols.responses.encode import ResponsesEncoder
from cotgate.protocols.responses.request import ResponsesTranslator
from cotgate.text.jsontext import Json


class Codec(NamedTuple):
    """`path` follows /v1/. Chat needs no `reader`: events are made from its chunks."""

    path: str
    read: Callable[[Json, bytes | None], Request]
    write: Callable[[Request], bytes]
    encoder: Callable[[FlowState], ChatEncoder | BlockEncoder]
    reader: type[Reader] | None = None


CODECS: dict[Protocol, Codec] = {
    "chat": Codec("chat/completions", Request, lambda request: request.raw, ChatEncoder),
    "responses": Codec(
        "responses",
        ResponsesTranslator.read,
        ResponsesTranslator.write,
        ResponsesEncoder,
        ResponsesReader,
    ),
    "messages": Codec(
        "messages",
        MessagesTranslator.read,
        MessagesTranslator.write,
        MessagesEncoder,
        MessagesReader,
    ),
}
