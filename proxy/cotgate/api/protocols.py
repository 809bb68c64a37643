"""The protocols that clients and upstreams speak."""

from collections.abc import Callable
from typing import NamedTuple

from cotgate.api.blocks import BlockEncoder
from cotgate.api.chat.encode import ChatEncoder
from cotgate.api.messages.decode import MessagesReader
from cotgate.api.messages.encode import MessagesEncoder
from cotgate.api.messages.request import MessagesTranslator
from cotgate.api.reader import Reader
from cotgate.api.responses.decode import ResponsesReader
from cotgate.api.responses.encode import ResponsesEncoder
from cotgate.api.responses.request import ResponsesTranslator
from cotgate.pipeline.flow import FlowState
from cotgate.pipeline.request import Protocol, Request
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
