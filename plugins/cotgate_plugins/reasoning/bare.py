"""Traces whose opening tag was written by the chat template, so that they arrive as text."""

from collections.abc import Callable

from cotgate import Event, Events, Finish, Reasoning, TagScanner, Text, split_thinking

CLOSE = "</think>"


async def scanned(events: Events, *, opened: bool) -> Events:
    """For tags that the model's `reasoning` setting left in the text, or that a client opened."""
    scanners: dict[int, TagScanner] = {}
    in_field: set[int] = set()
    async for event in events:
        if event.choice not in scanners:
            scanners[event.choice] = TagScanner(opened=opened)
        scanner, is_text = scanners[event.choice], isinstance(event, Text)
        if isinstance(event, Reasoning) and opened:
            in_field.add(event.choice)
        if scanner.settled or event.choice in in_field or not isinstance(event, Text | Finish):
            yield event
            continue
        for kind, text in scanner.feed(event.text) if isinstance(event, Text) else scanner.flush():
            if kind != "text":
                yield _thought(event, kind, text)
            elif isinstance(event, Text):
                yield event if text == event.text else event.replace(text=text)
            else:
                yield Text(text, choice=event.choice, source=event.source)
        if not is_text:
            yield event


async def split_when_whole(
    events: Events, require_room: Callable[[int], None], *, suspected: bool
) -> Events:
    """Holds text until it is known to be the answer: after reasoning, or at the reply's end."""
    held: list[Event] = []
    size = 0
    async for event in events:
        held.append(event)
        size += len(event.text) if isinstance(event, Text) else 0
        require_room(size)
        if isinstance(event, Reasoning):
            break
    else:
        held = _split(held, suspected)
    for event in held:
        yield event
    async for event in events:
        yield event


def _split(events: list[Event], suspected: bool) -> list[Event]:
    pieces: dict[int, list[str]] = {}
    for event in events:
        if isinstance(event, Text):
            pieces.setdefault(event.choice, []).append(event.text)
    traces = {choice: split_thinking("".join(texts)) for choice, texts in pieces.items()}
    for event in events if suspected else ():
        cut = isinstance(event, Finish) and event.reason == "length" and event.choice in traces
        if cut and not traces[event.choice][0]:
            traces[event.choice] = traces[event.choice][1], ""  # It never left its trace.
    unsent = {choice: pair for choice, pair in traces.items() if pair[1] != "".join(pieces[choice])}
    changed, result = set(unsent), list[Event]()
    for event in events:
        if not isinstance(event, Text) or event.choice not in changed:
            result.append(event)
        elif pair := unsent.pop(event.choice, None):
            result += [_thought(event, "reasoning", pair[0]), _thought(event, "tag", CLOSE)]
            result.append(event.replace(text=pair[1]))
    return result


def _thought(event: Event, kind: str, text: str) -> Reasoning:
    tag, text = (text, "") if kind == "tag" else ("", text)
    return Reasoning(text, "tags", tag, choice=event.choice, block=event.block, source=event.source)
