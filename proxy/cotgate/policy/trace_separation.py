"""Telling trace from answer with care, for the stages that must not take one for the other.

The relay labels each chunk as it comes, so it can't know of a trace that the chat template opened,
or that a closing mark was only quoted. Here the same text is read again, and waits while in doubt.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import aclosing

from cotgate.core.events import TAGGED_MODES, Event, Events, Finish, Reasoning, Text
from cotgate.core.request import Request
from cotgate.errors import GatewayError, too_long_to_hold
from cotgate.llm import abilities
from cotgate.llm.context import SideCallContext
from cotgate.llm.routes import route_of
from cotgate.llm.side_calls import SideCallError, SideClient, StopCheck
from cotgate.plugin.flow import Flow
from cotgate.plugin.stages import CallNext
from cotgate.telemetry.tracing import Span
from cotgate.text.delimiters import has_closing_mark, leaves_trace_open
from cotgate.text.tags import ScanOptions, Segment, TagScanner

_ENDED_BY_THE_MODEL = ("stop", "tool_calls", "function_call")
_EVENT_BYTES = 256


def separate(flow: Flow, context: SideCallContext, upstream: CallNext, request: Request) -> Events:
    events = upstream(request)
    if flow.separation.strict or flow.separation.held:
        return _Separator(flow, context, request).read(events)
    return events


class _Choice:
    def __init__(self, scanner: TagScanner | None) -> None:
        self.scanner = scanner
        self.segments: deque[Segment] = deque()
        self.finish: str | None = None


class _Separator:
    """For one upstream call. Events leave in their order, as themselves if rightly labelled."""

    def __init__(self, flow: Flow, context: SideCallContext, request: Request) -> None:
        self._flow = flow
        self._context = context
        self._request = request
        self._whole = flow.separation.held or not request.stream
        self._choices: dict[int, _Choice] = {}
        self._waiting: deque[Event] = deque()
        self._characters = self._bytes = 0
        self._found_unmarked = False

    async def read(self, events: Events) -> Events:
        try:
            async with aclosing(events):
                async for event in events:
                    self._take(event)
                    for ready in self._ready():
                        yield ready
                    self._require_room()
        except GatewayError:
            # What is known to be answer still goes out, and what is not never does.
            for choice in self._choices.values():
                if choice.scanner:
                    choice.segments += choice.scanner.flush(cut=True, opened=True)
            for ready in self._ready():
                yield ready
            raise
        if self._found_unmarked:
            abilities.note_unmarked(self._client(), self._request)
        for choice in self._choices.values():
            self._flush(choice, None)
            if choice.scanner and choice.scanner.in_doubt:
                self._flush(choice, self._flow.separation.strict and await self._thinks_unmarked())
        for ready in self._ready():
            yield ready

    def _take(self, event: Event) -> None:
        if event.choice not in self._choices:
            self._choices[event.choice] = _Choice(self._scanner())
        choice, content = self._choices[event.choice], _content(event)
        self._waiting.append(event)
        self._count(event, 1)
        if choice.scanner is None:
            return
        if content:
            choice.segments += choice.scanner.feed(content)
        elif isinstance(event, Reasoning):
            choice.scanner.follow(event.text)
        elif isinstance(event, Finish):
            choice.finish = event.reason
            self._flush(choice, None)

    def _flush(self, choice: _Choice, opened: bool | None) -> None:
        if choice.scanner:
            # A stop sequence ends a reply as the model would, and may be met inside the trace.
            stopped = choice.finish == "stop" and bool(self._request.body.get("stop"))
            cut = stopped or choice.finish not in (*_ENDED_BY_THE_MODEL, None)
            choice.segments += choice.scanner.flush(cut=cut, opened=opened)

    def _scanner(self) -> TagScanner | None:
        """Made once the reply has begun, since a fallback may be the one that answers."""
        asks, attempt = self._flow.separation, self._flow.exchange.attempts[-1]
        mode = attempt.reasoning_mode
        if (mode == "none" and not asks.asked) or not (asks.strict or mode in TAGGED_MODES):
            return None
        target = self._context.router.resolve(attempt.model, attempt.upstream)
        begun = [m.text for m in self._request.messages[-1:] if m.role == "assistant"]
        opened: bool | None = False
        if mode == "open_tags" or any(map(leaves_trace_open, begun)):
            opened = True
        elif target.upstream.profile.raw_trace and (mode == "auto" or begun):
            opened = None
        # A model is apt to quote a mark that it has been shown.
        shown = (m.text for m in self._flow.exchange.request.messages if m.role != "assistant")
        wary = self._whole or any(has_closing_mark(text, asks.own) for text in shown)
        options = ScanOptions(asks.strict, wary, self._request.wants_json, asks.own, asks.public)
        return TagScanner(opened=opened, options=options)

    def _ready(self) -> Iterator[Event]:
        while self._waiting:
            event = self._waiting[0]
            choice, content = self._choices[event.choice], _content(event)
            events, rest = [event], ""
            if choice.scanner and content:
                segments = _first(choice.segments, len(content))
                rest = content[sum(len(segment.text) for segment in segments) :]
                if not segments:
                    return
                all_text = type(event) is Text and all(s.kind == "text" for s in segments)
                if rest and all_text and not choice.scanner.in_doubt:
                    # Half a mark is mostly no mark, and then the event can go out as it came.
                    choice.segments += segments
                    return
                if segments != [(_kind(event), content)]:
                    events = self._relabelled(
                        event, segments + [Segment("text", rest)] * bool(rest)
                    )
            self._count(self._waiting.popleft(), -1)
            if rest:
                self._waiting.appendleft(events.pop())
                self._count(self._waiting[0], 1)
            yield from events

    def _relabelled(self, event: Event, segments: list[Segment]) -> list[Event]:
        """They take the event's place in its frame, which so still goes out as it came."""
        frame, blank = event.source, Text("", choice=event.choice, block=event.block)
        thought = Reasoning("", "tags", choice=event.choice, block=event.block, source=frame)
        events: list[Event] = [
            blank.replace(text=text, source=frame)
            if kind == "text"
            else thought.replace(**{"tag" if kind == "tag" else "text": text})
            for kind, text in segments
        ]
        self._found_unmarked |= type(event) is Text and segments[0].kind == "reasoning"
        if frame:
            frame.events = [
                new for old in frame.events for new in (events if old is event else [old])
            ]
        return events

    def _count(self, event: Event, sign: int) -> None:
        streamed = event.source and event.source.streamed and len(event.source.raw)
        self._characters += sign * len(_content(event))
        self._bytes += sign * (_EVENT_BYTES + (streamed or 0))

    def _require_room(self) -> None:
        limits = self._context.config.limits
        if self._characters > limits.held_text:
            raise too_long_to_hold(f"{limits.held_text} characters (limits.held_text)")
        if self._bytes > limits.reply_body:
            raise too_long_to_hold(f"{limits.reply_body} bytes (limits.reply_body)")

    def _client(self) -> SideClient:
        attempt = self._flow.exchange.attempts[-1]
        client = SideClient(self._context, attempt.model, self._flow.http, Span(), for_gate=True)
        client.replica, client.route = (attempt.model, attempt.upstream), route_of(attempt)
        client.client_protocol = self._flow.exchange.protocol
        return client

    async def _thinks_unmarked(self) -> bool:
        """If the server can't be asked, the text stays private."""
        try:
            return await abilities.thinks_unmarked(self._client(), self._request)
        except (SideCallError, StopCheck):
            return True


def _content(event: Event) -> str:
    """What the event holds of the reply's `content`, where marks are to be looked for."""
    if type(event) is Text:
        return event.text
    if type(event) is Reasoning and event.form == "tags" and not event.summary:
        return event.tag + event.text
    return ""


def _kind(event: Event) -> str:
    return "text" if not isinstance(event, Reasoning) else "tag" if event.tag else "reasoning"


def _first(segments: deque[Segment], length: int) -> list[Segment]:
    """Takes up to `length` characters, with runs of one kind joined."""
    taken: list[Segment] = []
    while segments and length:
        kind, text = segments.popleft()
        if len(text) > length:
            segments.appendleft(Segment(kind, text[length:]))
            text = text[:length]
        length -= len(text)
        if taken and taken[-1].kind == kind:
            text = taken.pop().text + text
        taken.append(Segment(kind, text))
    return taken
