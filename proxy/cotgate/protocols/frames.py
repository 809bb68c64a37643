"""Putting events back into the frames they came from, whatever the protocol."""

from collections.abc import Callable, Sequence
from operator import is_

from cotgate.core.events import Event, Frame

Rebuild = Callable[[list[Event]], bytes]


def intact_frame(events: Sequence[Event]) -> Frame | None:
    """The frame that holds exactly these events, if there is one."""
    frame = events[0].source if events else None
    if frame and len(events) == len(frame.events) and all(map(is_, events, frame.events)):
        return frame
    return None


class FrameJoiner:
    """Turns a stream's events into bytes: those that came in, or `rebuild`'s if any changed."""

    def __init__(self) -> None:
        self.waiting: list[Event] = []

    def push(self, event: Event, rebuild: Rebuild) -> bytes:
        """The bytes that are ready: none while more of the event's frame may follow."""
        frame = event.source
        if not self.waiting:
            if frame and frame.streamed and len(frame.events) == 1 and frame.events[0] is event:
                # A frame and its events refer to each other; this spares the garbage collector.
                frame.events = ()
                return frame.raw
        elif self.waiting[0].source is not frame:
            return self.flush(rebuild) + self.push(event, rebuild)
        self.waiting.append(event)
        complete = frame is None or len(frame.events) <= 1 or frame.events[-1] is event
        return self.flush(rebuild) if complete else b""

    def flush(self, rebuild: Rebuild) -> bytes:
        events = self.waiting[:]
        self.waiting.clear()
        if (frame := intact_frame(events)) and frame.streamed:
            frame.events = ()
            return frame.raw
        return rebuild(events) if events else b""
