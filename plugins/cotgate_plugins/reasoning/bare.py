"""Traces whose opening tag was written by the chat template, so that they arrive as text."""

from collections.abc import Callable

from cotgate import Event, Events, Reasoning, TagScanner, Text, split_thinking

CLOSE = "</think>"


async def opened(events: Events) -> Events:
    """For a reply that is known to begin inside its trace."""
    scanners: dict[int, TagScanner] = {}
    in_field: set[int] = set()
    async for event in events:
        scanner = scanners.setdefault(event.choice, TagScanner(opened=True))
        if isinstance(event, Reasoning):
            in_field.add(event.choice)
        if isinstance(event, Text) and not scanner.settled and event.choice not in in_field:
            for kind, text in scanner.feed(event.text):
                yield event.replace(text=text) if kind == "text" else _thought(event, kind, text)
        else:
            yield event


async def split_when_whole(events: Events, require_room: Callable[[int], None]) -> Events:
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
        held = _split(held)
    for event in held:
        yield event
    async for event in events:
        yield event


def _split(events: list[Event]) -> list[Event]:
    pieces: dict[int, list[str]] = {}
    for event in events:
        if isinstance(event, Text):
            pieces.setdefault(event.choice, []).append(event.text)
    traces = {choice: split_thinking("".join(texts)) for choice, texts in pieces.items()}
    unsent = {choice: pair for choice, pair in traces.items() if pair[1] != "".join(pieces[choice])}
    changed, result = set(unsent), list[Event]()
    for event in events:
        if not isinstance(event, Text) or event.choice not in changed:
            result.append(event)
        elif pair := unsent.pop(event.choice, None):
            result += [_thought(event, "reasoning", pair[0]), _thought(event, "tag", CLOSE)]
            result.append(event.replace(text=pair[1]))
    return result


def _thought(event: Text, kind: str, text: str) -> Reasoning:
    tag, text = (text, "") if kind == "tag" else ("", text)
    return Reasoning(text, "tags", tag, choice=event.choice, block=event.block, source=event.source)
