"""Handing a server back the trace of a turn that called tools, though the client never had it."""

import hashlib
import json
import re

from cotgate import Flow, Reasoning, Request
from cotgate.plugin import off_loop_if_long, reasoning_fields
from cotgate.text import Json, opening_for, split_thinking, starts_with_trace

_FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks")
_RANDOM = re.compile(r"[A-Za-z0-9]{16}|[0-9a-f]{8}-[0-9a-f]{4}")


async def keep(flow: Flow, request: Request, calls: list[Json], trace: list[Reasoning]) -> None:
    """In the form that it came in. A signed trace can't be redacted, so only its model gets it."""
    tagged = [event for event in trace if event.form == "tags"]
    parts = [event.native for event in trace if event.form == "parts" and event.native]
    fields = reasoning_fields([event for event in trace if event.form not in ("tags", "parts")])
    marks = "".join(event.tag for event in tagged)
    opening = "" if tagged and tagged[0].tag and starts_with_trace(marks) else opening_for(marks)
    block = opening + "".join(event.tag + event.text for event in tagged) if tagged else ""
    kept: Json = {"fields": fields, "tags": block, "parts": parts}
    signed = any(event.signature for event in trace)
    if signed:
        kept |= {"model": request.model}
    else:
        kept = await off_loop_if_long(flow.exchange.size, flow.services.scrub, kept)
    if not (flow.exchange.users or _is_unique(calls)):
        kept = kept | {"turns": _own_turns(request)[-1], "tools": _tools(request)}
    await flow.services.keep(_topic(_contexts(request)[-1], calls), kept)


async def restored(flow: Flow, request: Request) -> Request:
    messages = _messages(request)
    calling = {place: calls for place, message in enumerate(messages) if (calls := _calls(message))}
    if not calling:
        return request
    contexts = _contexts(request)
    found = await flow.services.kept([_topic(contexts[n], calls) for n, calls in calling.items()])
    # Such ids and no name may be another person's, whose trace could quote what only they sent.
    own = _own_turns(request) if any(kept and "turns" in kept for kept in found) else []
    tools = _tools(request) if own else None
    turns = {
        place: _with(messages[place], kept)
        for place, kept in zip(calling, found, strict=True)
        if kept and kept.get("model", request.model) == request.model
        if "turns" not in kept or (kept["turns"] == own[place] and tools in (None, kept["tools"]))
    }
    whole = [turns.get(place, message) for place, message in enumerate(messages)]
    return request.replace(messages=whole) if turns else request


def _topic(context: str, calls: list[Json]) -> object:
    """Some servers number their calls from 0, and such ids alone would mix conversations up."""
    pairs = [(str(call["id"]), str(call["name"])) for call in calls]
    return ["trace", None if _is_unique(calls) else context, pairs]


def _is_unique(calls: list[Json]) -> bool:
    return all(_RANDOM.search(str(call["id"]).replace(str(call["name"]), " ")) for call in calls)


def _tools(request: Request) -> int | None:
    """None without any, as in the last request of a loop that must end in an answer."""
    tools = request.body.get("tools")
    digest = hashlib.sha256(json.dumps(tools, sort_keys=True).encode())
    return _as_number(digest.digest()) if tools else None


def _own_turns(request: Request) -> list[int]:
    """As `_contexts`, of the assistant's messages, which those leave out."""
    digest = hashlib.sha256()
    digests = [digest.digest()]
    for message, read in zip(_messages(request), request.messages, strict=False):
        if read.role == "assistant":
            said = [split_thinking(read.text)[1].split(), message.get("tool_calls")]
            digest.update(json.dumps(said, sort_keys=True).encode())
        digests.append(digest.digest())
    return list(map(_as_number, digests))


def _as_number(digest: bytes) -> int:
    """A rule might match it as text, and so keep the value out of the store."""
    return int.from_bytes(digest[:6])


def _contexts(request: Request) -> list[str]:
    """Before each message and after the last, a digest of all that the model has been told."""
    digest = hashlib.sha256(b"null")  # As in the marks of existing stores.
    digests = [digest.hexdigest()]
    for message in _messages(request):
        if message.get("role") != "assistant":
            content = message.get("content")
            parts = content if isinstance(content, list) else [content]
            # Apps move their cache marks from turn to turn.
            said = [part.get("text", part) if isinstance(part, dict) else part for part in parts]
            digest.update(json.dumps(said, sort_keys=True).encode())
        digests.append(digest.hexdigest())
    return digests


def _messages(request: Request) -> list[Json]:
    given = request.body.get("messages")
    return given if isinstance(given, list) and all(isinstance(m, dict) for m in given) else []


def _calls(message: Json) -> list[Json]:
    given = message.get("tool_calls")
    return [
        {"id": call.get("id"), "name": tool.get("name")}
        for call in (given if isinstance(given, list) else ())
        if isinstance(call, dict)
        and isinstance(tool := call.get("function") or call.get("custom"), dict)
    ]


def _with(message: Json, kept: Json) -> Json:
    """What the client sent back in the trace's place gives way to it."""
    turn: Json = {name: value for name, value in message.items() if name not in _FIELDS} | kept[
        "fields"
    ]
    content = message.get("content")
    if isinstance(content, str) and starts_with_trace(content):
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
