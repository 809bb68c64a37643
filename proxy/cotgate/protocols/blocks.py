"""Writing events in a protocol whose reply is a sequence of numbered blocks."""

from collections.abc import Iterator, Sequence

from cotgate.core.events import Event, Finish, Frame, Reasoning, Text, ToolCall, Usage
from cotgate.core.flow import FlowState
from cotgate.errors import GatewayError
from cotgate.protocols.extra_fields import scrubbed
from cotgate.protocols.sse import named_event
from cotgate.text.jsontext import Json, dumps
from cotgate.text.tokens import Tokens

Frames = Iterator[Json]


class BlockEncoder:
    """Relays an upstream's own frames for as long as no stage has touched the reply.

    Later frames number their blocks and repeat their text, so after the first change all the rest
    is written from events. Frames of both kinds pass `_observe`, which keeps the reply so far.
    """

    waiting: Sequence[Event] = ()

    def __init__(self, flow: FlowState) -> None:
        self._flow = flow
        self._relaying = True
        self._next_number = 0
        self._of_frame: list[Event] = []
        self._unsent_frames: list[Frame] = []
        self._whole: bytes | None = None
        self._open_call: int | None = None
        self._after_call: dict[object, list[Event]] = {}
        self._begun = False
        self._has_calls = False
        self._finish: Finish | None = None
        self._usage: Tokens | None = None

    def push(self, event: Event) -> bytes:
        """The bytes of a stream that are ready after `event`."""
        if type(event) is Finish and event.choice == 0:
            self._finish = event
        elif type(event) is Usage:
            self._usage = event.tokens
        self._has_calls |= type(event) is ToolCall
        if not self._relaying:
            return self._encoded(self._write(event))
        self._of_frame.append(event)
        frame = event.source
        if frame is None or not self._is_next(frame, event):
            return self._encoded(self._stop_relaying())
        return self._relay(frame) if frame.events[-1] is event else b""

    def flush(self) -> bytes:
        return b""

    def end(self) -> bytes:
        """The last bytes of a stream."""
        return b"" if self._relayed_whole() else self._encoded(self._rest())

    def body(self, events: Sequence[Event]) -> bytes:
        """A whole plain reply."""
        for event in events:
            self.push(event)
        if self._relayed_whole() and self._whole:
            return self._whole
        self.end()
        return dumps(self._reply())

    def failure(self, error: GatewayError) -> bytes:
        """How a stream that has begun ends in an error."""
        raise NotImplementedError

    def _only_opens_block(self, frame: Json) -> bool:
        """Whether it only opens a block, which a stage may yet withhold."""
        raise NotImplementedError

    def _may_relay(self, frame: Json) -> bool:
        return scrubbed(self._flow, frame) is frame

    def _observe(self, frame: Json) -> None:
        raise NotImplementedError

    def _has_ended(self) -> bool:
        raise NotImplementedError

    def _reply(self) -> Json:
        raise NotImplementedError

    def _opening(self, native: Json) -> Frames:
        raise NotImplementedError

    def _text(self, event: Text) -> Frames:
        raise NotImplementedError

    def _reasoning(self, event: Reasoning) -> Frames:
        raise NotImplementedError

    def _call(self, event: ToolCall, *, opens: bool) -> Frames:
        raise NotImplementedError

    def _other(self, native: Json) -> Frames:
        """For a frame of the upstream's that no event stands for, such as a search result."""
        raise NotImplementedError

    def _closing(self, finish: Finish, usage: Tokens) -> Frames:
        raise NotImplementedError

    def _identity(self, prefix: str) -> Json:
        exchange = self._flow.exchange
        model = exchange.attempts[-1].response_model if exchange.attempts else None
        return {
            "id": prefix + exchange.id.removeprefix("ex"),
            "model": model or exchange.request.model,
        }

    def _results(self) -> Json:
        return {"cotgate": scrubbed(self._flow, self._flow.results)} if self._flow.results else {}

    def _is_next(self, frame: Frame, event: Event) -> bool:
        place = len(self._of_frame) - 1
        return (
            frame.native is not None
            and frame.native.number == self._next_number
            and frame.events[place] is event
            and not (type(event) is Finish and self._flow.results)
            and (place > 0 or self._may_relay(frame.native.data))
        )

    def _relay(self, frame: Frame) -> bytes:
        assert frame.native is not None
        self._next_number += 1
        self._whole = frame.native.whole
        self._unsent_frames.append(frame)
        events, self._of_frame = self._of_frame, []
        content = [event for event in events if type(event) in (Text, Reasoning, ToolCall)]
        idle = frame.native.data.get("type") in (None, "ping") and len(self._unsent_frames) > 1
        if not content and (idle or self._only_opens_block(frame.native.data)):
            return b""
        if content:
            self._open_call = content[-1].block if type(content[-1]) is ToolCall else None
        frames, self._unsent_frames = self._unsent_frames, []
        for sent in frames:
            assert sent.native is not None
            self._observe(sent.native.data)
        return b"".join(sent.raw for sent in frames)

    def _relayed_whole(self) -> bool:
        return self._relaying and self._has_ended()

    def _stop_relaying(self) -> Frames:
        self._relaying = False
        for event in self._of_frame:
            yield from self._write(event)
        self._of_frame.clear()

    def _write(self, event: Event) -> Frames:
        native = event.source.native.data if event.source and event.source.native else {}
        if not self._begun:
            yield from self._opening(scrubbed(self._flow, native))
        if event.choice != 0 or type(event) in (Finish, Usage):
            return
        is_call = type(event) is ToolCall
        continues_call = is_call and event.block == self._open_call
        unnamed = isinstance(event, ToolCall) and not event.name
        if not continues_call and (self._open_call is not None or self._after_call or unnamed):
            # Chat's parallel calls may alternate, and a block can't be opened twice.
            self._after_call.setdefault(event.block if is_call else None, []).append(event)
        elif isinstance(event, ToolCall):
            self._open_call = event.block
            yield from self._call(event, opens=not continues_call)
        else:
            yield from self._content(event)

    def _content(self, event: Event) -> Frames:
        if isinstance(event, Text):
            yield from self._text(event) if event.text else ()
        elif isinstance(event, Reasoning):
            yield from self._reasoning(event) if event.text or event.native else ()
        elif event.source and event.source.native and len(event.source.events) == 1:
            yield from self._other(scrubbed(self._flow, event.source.native.data))

    def _rest(self) -> Frames:
        yield from self._stop_relaying()
        if not self._begun:
            yield from self._opening({})
        for events in self._after_call.values():
            if pieces := [event for event in events if isinstance(event, ToolCall)]:
                whole = pieces[0].replace(
                    id=next((piece.id for piece in pieces if piece.id), None),
                    name=next((piece.name for piece in pieces if piece.name), ""),
                    arguments="".join(piece.arguments for piece in pieces),
                )
                yield from self._call(whole, opens=True)
            else:
                for event in events:
                    yield from self._content(event)
        exchange = self._flow.exchange
        usage = self._usage or (exchange.attempt.usage if exchange.attempts else Tokens())
        yield from self._closing(self._finish or Finish("stop"), usage)

    def _encoded(self, frames: Frames) -> bytes:
        written = []
        for frame in frames:
            written.append(named_event(frame))
            self._observe(frame)
        return b"".join(written)
