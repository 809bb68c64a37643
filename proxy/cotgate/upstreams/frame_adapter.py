"""A Responses or Messages upstream's frames, paired with the chat chunks that they amount to."""

from cotgate.core.events import Frame, NativeFrame
from cotgate.core.exchange import Exchange
from cotgate.protocols.as_chat import ReplyReader
from cotgate.protocols.sse import data_event
from cotgate.text.jsontext import Json, dumps


class FrameAdapter:
    """For a client of the same protocol they stay as they are. Any other gets chat chunks."""

    def __init__(
        self, reader: ReplyReader, exchange: Exchange, attempt: int, *, native: bool
    ) -> None:
        self.reader = reader
        self.whole: bytes | None = None
        self._exchange = exchange
        self._attempt = attempt
        self._native = native
        self._count = 0
        options = exchange.request.body.get("stream_options")
        asked = isinstance(options, dict) and options.get("include_usage")
        self._wants_usage = asked or not exchange.request.stream or exchange.protocol != "chat"

    def read(self, raw: bytes, data: Json) -> list[tuple[Frame, Json]]:
        """Frames, each with the chat chunk that it amounts to."""
        chunk = self.reader.read(data)
        original = self._exchange.request.original
        if self.reader.searched and original and not original.gaps:
            original.gaps.append("a web search by the provider")
        if self._native:
            self._count += 1
            native = NativeFrame(self._count - 1, data, self.whole)
            return [(Frame(raw, True, self._attempt, native=native), chunk)]
        usage = chunk.pop("usage", None)
        chunks = [chunk] if chunk else []
        chunks += [{"choices": [], "usage": usage}] if usage and self._wants_usage else []
        envelope = {"id": self._exchange.id, "model": self._exchange.request.model}
        envelope |= self.reader.identity | {"object": "chat.completion.chunk"}
        stamped = [envelope | {"created": int(self._exchange.created)} | each for each in chunks]
        return [(Frame(data_event(dumps(each)), True, self._attempt), each) for each in stamped]
