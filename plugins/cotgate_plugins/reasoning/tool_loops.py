"""Handing a server back the trace of a turn that called tools, though the client never had it."""

import hashlib
import json
from collections.abc import Iterable

from cotgate import Flow, Json, Message, Reasoning, Request, reasoning_fields, split_thinking

_FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks")


async def keep(flow: Flow, request: Request, call_ids: list[str], trace: list[Reasoning]) -> None:
    """The trace is kept in the form that it came in."""
    tagged = [event for event in trace if event.form == "tags"]
    parts = [event.native for event in trace if event.form == "parts" and event.native]
    fields = reasoning_fields([event for event in trace if event.form not in ("tags", "parts")])
    opening = "" if tagged and tagged[0].tag else "<think>"
    block = opening + "".join(event.tag + event.text for event in tagged) if tagged else ""
    kept = {"fields": fields, "tags": block, "parts": parts}
    await flow.services.keep(_topic(_asked(request.messages)[-1], call_ids), kept)


async def restored(flow: Flow, request: Request) -> Request:
    messages = request.body.get("messages")
    if not isinstance(messages, list) or not all(isinstance(m, dict) for m in messages):
        return request
    calling = {place: ids for place, message in enumerate(messages) if (ids := _call_ids(message))}
    if not calling:
        return request
    asked = _asked(request.messages)
    found = await flow.services.kept([_topic(asked[place], ids) for place, ids in calling.items()])
    turns = {
        place: _with(messages[place], kept)
        for place, kept in zip(calling, found, strict=True)
        if kept
    }
    whole = [turns.get(place, message) for place, message in enumerate(messages)]
    return request.replace(messages=whole) if turns else request


def _topic(asked: str, call_ids: list[str]) -> object:
    return ["trace", asked, call_ids]


def _asked(messages: Iterable[Message]) -> list[str]:
    """Before each message and after the last, a digest of all that users and tools have said.

    Some servers number their calls from 0, so ids alone would mix conversations up.
    """
    digest = hashlib.sha256()
    digests = [digest.hexdigest()]
    for message in messages:
        if message.role in ("user", "tool"):
            digest.update(json.dumps(message.text.strip()).encode())
        digests.append(digest.hexdigest())
    return digests


def _call_ids(message: Json) -> list[str]:
    calls = message.get("tool_calls")
    return (
        [str(c.get("id")) for c in calls if isinstance(c, dict)] if isinstance(calls, list) else []
    )


def _with(message: Json, kept: Json) -> Json:
    """What the client sent back in the trace's place gives way to it."""
    turn: Json = {name: value for name, value in message.items() if name not in _FIELDS} | kept[
        "fields"
    ]
    content = message.get("content")
    if isinstance(content, str) and content.lstrip().startswith("<think>"):
        content = turn["content"] = split_thinking(content)[1].lstrip("\n")
    if kept["parts"] or (kept["tags"] and isinstance(content, list)):
        trace = kept["parts"] or [{"type": "text", "text": kept["tags"]}]
        given = (
            [{"type": "text", "text": content}] if content and isinstance(content, str) else content
        )
        turn["content"] = [*trace, *(given or ())]
    elif kept["tags"]:
        turn["content"] = f"{kept['tags']}{content or ''}"
    return turn
