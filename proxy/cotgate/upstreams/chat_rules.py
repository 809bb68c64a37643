"""A chat request, brought within the limits that its server's profile states."""

import hashlib
import re

from cotgate.config.profiles import Profile
from cotgate.protocols.chat.messages import as_content, as_parts
from cotgate.protocols.chat.reasoning import FIELDS, read_reasoning
from cotgate.text.jsontext import Json, objects_in

# Nine letters and digits are the one form that every profile's `tool_id` allows.
_SHORT_ID = 9
_ACKNOWLEDGEMENT = {"role": "assistant", "content": "OK."}


def within_limits(body: Json, profile: Profile, *, translated: bool) -> Json:
    """`translated` says that the conversation came in another protocol."""
    body = {profile.renamed_fields.get(name, name): value for name, value in body.items()}
    # Strict servers refuse what is Anthropic's own.
    dropped = ("cache_control", "thinking_blocks") if profile.hosts else ("cache_control",)
    for name in filter(body.get, ("messages", "tools") if translated else ()):
        body[name] = [_without(dropped, item) for item in objects_in(body[name])]
    messages = objects_in(body.get("messages"))
    if profile.trace_in_parts:
        # A model that does not think refuses a thinking part, as when it is a fallback.
        thinks = body.get("reasoning_effort") not in (None, "none")
        messages = [with_trace_in_parts(m, keep=thinks or is_flagged(m)) for m in messages]
    if profile.tool_id:
        messages = [_with_allowed_ids(message, profile.tool_id) for message in messages]
    if not profile.user_may_follow_tool:
        messages = _with_turn_after_tools(messages)
    return body | {"messages": messages} if messages else body


def is_flagged(message: Json) -> bool:
    """Whether it is a prefill, on a server that wants those flagged."""
    return message.get("prefix") is True


def with_trace_in_parts(message: Json, *, keep: bool = True) -> Json:
    if FIELDS.isdisjoint(message):
        return message
    bare = {name: value for name, value in message.items() if name not in FIELDS}
    trace = (read_reasoning(message) or {}).get("text")
    if not (trace and keep):
        return bare
    parts = as_parts(message.get("content"))
    closed = bool(parts) or not is_flagged(message)
    thinking = {"type": "thinking", "thinking": as_parts(trace), "closed": closed}
    return bare | {"content": [thinking, *parts]}


def _without(names: tuple[str, ...], item: Json) -> Json:
    bare = {name: value for name, value in item.items() if name not in names}
    if parts := objects_in(bare.get("content")):
        bare["content"] = as_content([_without(names, part) for part in parts])
    return bare


def _with_allowed_ids(message: Json, allowed: re.Pattern[str]) -> Json:
    """A hash gives a call and its result the same id, in this request and in the next."""

    def fitted(given: object) -> str:
        text = str(given)
        if allowed.fullmatch(text):
            return text
        return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:_SHORT_ID]

    if "tool_call_id" in message:
        return message | {"tool_call_id": fitted(message["tool_call_id"])}
    calls = [
        call | {"id": fitted(call.get("id"))} for call in objects_in(message.get("tool_calls"))
    ]
    return message | {"tool_calls": calls} if calls else message


def _with_turn_after_tools(messages: list[Json]) -> list[Json]:
    written: list[Json] = []
    for message in messages:
        if written and (written[-1].get("role"), message.get("role")) == ("tool", "user"):
            written.append(_ACKNOWLEDGEMENT)
        written.append(message)
    return written
