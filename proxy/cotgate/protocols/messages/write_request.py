"""Chat requests, written as Messages requests."""

import itertools
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from cotgate.core.request import Request, Turn
from cotgate.protocols.chat.messages import as_content, as_parts
from cotgate.protocols.errors import unsupported
from cotgate.protocols.fields import picked, without_nulls
from cotgate.protocols.ids import portable_id
from cotgate.protocols.messages.read_request import THINKING_BUDGETS, MessagesRequestReader
from cotgate.protocols.messages.tools import Toolset
from cotgate.protocols.write_request import RequestWriter
from cotgate.text.jsontext import Json, loads_object, object_at, objects_in

_SHARED = ("model", "stream", "temperature", "top_p", "top_k")
# The protocol requires a limit, and a chat request need not have one.
_DEFAULT_MAX_TOKENS = 4096


class MessagesRequestWriter(RequestWriter):
    protocol = "messages"
    system = "system"
    conversation = "messages"
    own_fields = MessagesRequestReader.own_fields

    @cached_property
    def _tools(self) -> Toolset:
        return Toolset(self.given)

    @cached_property
    def _loading_results(self) -> dict[object, Json]:
        """The results that load a deferred tool, which their text alone would not do."""
        return {
            block["tool_use_id"]: block
            for message in objects_in(self.given.get("messages"))
            for block in objects_in(message.get("content"))
            if block["type"] == "tool_result"
            and {inner["type"] for inner in objects_in(block.get("content"))} == {"tool_reference"}
        }

    def write_fields(self, view: Json) -> Json:
        choice, budget, limit = (
            _write_choice(view),
            _thinking_budget(view),
            limit_for(Request(view)),
        )
        thinking: Json | None = None
        if budget and _allows_thinking(view):
            tokens = max(THINKING_BUDGETS["low"], min(budget, limit // 2))
            thinking = {"type": "enabled", "budget_tokens": tokens}
        output: Json = {}
        if budget and not self.given and object_at(view, "thinking").get("type") == "adaptive":
            output["effort"], thinking = view["reasoning_effort"], thinking and view["thinking"]
        else:
            thinking = view.get("thinking", thinking)
        thinks = isinstance(thinking, dict) and thinking.get("type") != "disabled"
        # The protocol allows no sampling settings beside thinking.
        shared = _SHARED[:2] if thinks and not self.given else _SHARED
        if object_at(view, "response_format").get("type") == "json_object":
            raise unsupported("JSON mode with no schema", "/v1/messages needs one")
        schema = object_at(object_at(view, "response_format"), "json_schema").get("schema")
        output |= {"format": {"type": "json_schema", "schema": schema}} if schema else {}
        stop = view.get("stop")
        return {name: view.get(name) for name in shared} | {
            "max_tokens": limit,
            "stop_sequences": [stop] if isinstance(stop, str) else stop,
            # Anthropic refuses an email address: `_valid_user_id` in litellm 1.114.
            "metadata": {"user_id": portable_id(view["user"])} if view.get("user") else None,
            "tools": self._tools.written(view.get("tools") or []) or None,
            "tool_choice": choice,
            "thinking": thinking,
            "output_config": output or None,
        }

    def write_system(self, messages: list[Json]) -> Any:
        return as_content([part for message in messages for part in as_parts(message["content"])])

    def write_items(self, messages: list[Json]) -> list[Json]:
        written = [
            (
                m["role"] == "assistant",
                self._loading_results.get(block.get("tool_use_id", ""), block),
            )
            for m in messages
            for block in _write_blocks(m)
        ]
        return [
            {"role": "assistant" if own else "user", "content": _results_first(group)}
            for own, group in itertools.groupby(written, lambda pair: pair[0])
        ]

    def _write_conversation(self, body: Json, turns: list[Turn], messages: list[Json]) -> None:
        """No user's turn may follow a system message, so one that a stage added goes before it."""
        super()._write_conversation(body, turns, messages)
        given, written = self.given.get("messages") or [], body["messages"]
        if given and given[-1]["role"] == "system" and written and written[-1]["role"] == "user":
            start = max(
                (n + 1 for n, m in enumerate(written) if m["role"] == "assistant"), default=0
            )
            written[start:] = sorted(written[start:], key=lambda m: m["role"] == "system")


def limit_for(request: Request) -> int:
    """The output limit that the request has once it is written for /v1/messages."""
    return request.output_limit or _DEFAULT_MAX_TOKENS + _thinking_budget(request.body)


def left_out_of(view: Json) -> list[str]:
    """The settings of a chat request that the protocol does not allow beside its others."""
    if not _thinking_budget(view):
        return []
    if not _allows_thinking(view):
        return ["reasoning_effort"]
    return [name for name in _SHARED[2:] if view.get(name) is not None]


def _allows_thinking(view: Json) -> bool:
    forced = (_write_choice(view) or {}).get("type") in ("any", "tool")
    return limit_for(Request(view)) > THINKING_BUDGETS["low"] and not forced


def _results_first(blocks: Iterable[tuple[bool, Json]]) -> list[Json]:
    """The protocol refuses text between a call and its result, such as a system message's."""
    return sorted((block for _, block in blocks), key=lambda block: block["type"] != "tool_result")


def _thinking_budget(view: Mapping[str, Any]) -> int:
    effort = view.get("reasoning_effort")
    return (
        0
        if effort in (None, "none", "minimal")
        else THINKING_BUDGETS.get(str(effort), THINKING_BUDGETS["high"])
    )


def _write_choice(view: Json) -> Json | None:
    choice, serial = view.get("tool_choice"), view.get("parallel_tool_calls") is False
    if not view.get("tools") or not (choice or serial):
        return None
    written = {"disable_parallel_tool_use": True if serial and choice != "none" else None}
    if isinstance(choice, dict):
        return without_nulls({"type": "tool", "name": choice["function"]["name"]} | written)
    return without_nulls({"type": "any" if choice == "required" else choice or "auto"} | written)


def _write_blocks(message: Json) -> list[Json]:
    blocks = [_write_part(p) for p in as_parts(message.get("content")) if not _is_blank(p)]
    if message["role"] == "tool":
        result = {
            "type": "tool_result",
            "tool_use_id": portable_id(message["tool_call_id"]),
            "content": blocks,
        }
        return [result | picked(message, ["cache_control"])]
    trace = [
        picked(block, ["type", "thinking", "signature", "data"])
        for block in objects_in(message.get("thinking_blocks"))
    ]
    return trace + blocks + [_write_call(call) for call in message.get("tool_calls") or ()]


def _is_blank(part: Json) -> bool:
    return part["type"] == "text" and not part["text"].strip()


def _write_call(call: Json) -> Json:
    function = call["function"]
    arguments = loads_object(function.get("arguments") or "{}")
    if arguments is None:
        raise unsupported("tool arguments that are no JSON object", "/v1/messages needs one")
    return {
        "type": "tool_use",
        "id": portable_id(call["id"]),
        "name": function["name"],
        "input": arguments,
    }


def _write_part(part: Json) -> Json:
    if part["type"] not in ("image_url", "file"):
        return part
    is_image = part["type"] == "image_url"
    url = part["image_url"]["url"] if is_image else part["file"]["file_data"]
    kind, encoded, data = url.removeprefix("data:").partition(";base64,")
    source = {"type": "base64", "media_type": kind, "data": data}
    source = source if encoded else {"type": "url", "url": url}
    block = {"type": "image" if is_image else "document", "source": source}
    return block | picked(part, ["cache_control"])
