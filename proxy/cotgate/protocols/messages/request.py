"""Messages requests, read as chat requests and written from them."""

import itertools
from collections.abc import Mapping
from typing import Any

from cotgate.core.request import Request, Turn
from cotgate.protocols.chat.reasoning import add_fields, unsealed
from cotgate.protocols.translation import (
    Translator,
    as_content,
    as_parts,
    as_text,
    invalid,
    picked,
    portable_id,
    present,
    tool_call,
    unsupported,
)
from cotgate.text.jsontext import Json, dumps, loads_object, object_at, objects_in

_SHARED = ("model", "stream", "temperature", "top_p", "top_k")
_CHOICES = {"auto": "auto", "any": "required", "none": "none"}
_BUDGETS = {"low": 1024, "medium": 4096, "high": 16384}
# The protocol requires a limit, and a chat request need not have one.
_DEFAULT_MAX_TOKENS = 4096


class MessagesTranslator(Translator):
    protocol = "messages"
    system = "system"
    conversation = "messages"
    own_fields = frozenset(
        "system messages max_tokens tools tool_choice stop_sequences metadata thinking "
        "output_config output_format mcp_servers container context_management service_tier "
        "cache_control inference_geo speed".split()
    )

    def read_fields(self, body: Json) -> Json:
        self.gaps += [f'"{name}"' for name in ("mcp_servers", "container") if body.get(name)]
        choice, output = object_at(body, "tool_choice"), object_at(body, "output_config")
        named = {"type": "function", "function": {"name": choice.get("name")}}
        schema = (output.get("format") or body.get("output_format") or {}).get("schema")
        formatted = {"type": "json_schema", "json_schema": {"name": "output", "schema": schema}}
        tools = [tool for tool in map(self._read_tool, body.get("tools") or ()) if tool]
        return {
            "max_tokens": body.get("max_tokens"),
            "stop": body.get("stop_sequences") or None,
            "user": object_at(body, "metadata").get("user_id"),
            "tools": tools or None,
            "tool_choice": _CHOICES.get(choice["type"], named) if choice and tools else None,
            "parallel_tool_calls": False if choice.get("disable_parallel_tool_use") else None,
            "response_format": formatted if schema else None,
            "reasoning_effort": _effort(object_at(body, "thinking"), output.get("effort")),
        }

    def read_turns(self, body: Json) -> list[Turn]:
        if not isinstance(body["messages"], list):
            raise invalid('"messages" must be a list.')
        turns = [Turn([message], self._read_message(message)) for message in body["messages"]]
        if system := [self._read_part(block) for block in as_parts(body.get("system"))]:
            turns.insert(0, Turn([], [{"role": "system", "content": as_content(system)}]))
        return turns

    def _read_tool(self, tool: Json) -> Json | None:
        if tool.get("type") not in (None, "custom"):
            self.gaps.append("a tool of the provider's own")
            return None
        function = {"name": tool["name"], "parameters": tool.get("input_schema") or {}}
        function |= picked(tool, ["description", "strict"])
        return {"type": "function", "function": function} | picked(tool, ["cache_control"])

    def _read_message(self, given: Json) -> list[Json]:
        message: Json = {"role": given["role"]}
        results, parts = [], []
        for block in as_parts(given["content"]):
            if block["type"] == "tool_result":
                # A tool message holds only text, so its images follow it in a user turn.
                inner = [self._read_part(part) for part in as_parts(block.get("content"))]
                parts += [part for part in inner if part["type"] != "text"]
                text = "\n".join(part["text"] for part in inner if part["type"] == "text")
                text = f"Error: {text}" if block.get("is_error") else text
                result = {"role": "tool", "tool_call_id": block["tool_use_id"], "content": text}
                for marked in (*inner, block):
                    result |= picked(marked, ["cache_control"])
                results.append(result)
            elif block["type"] == "tool_use":
                call = tool_call(block["id"], block["name"], dumps(block["input"]).decode())
                add_fields(message, {"tool_calls": [call]})
            elif block["type"] in ("thinking", "redacted_thinking"):
                ours = unsealed(
                    block.get("signature") or block.get("data"), block.get("thinking", "")
                )
                add_fields(message, {"thinking_blocks": [block]} if ours is None else ours)
            else:
                parts.append(self._read_part(block))
        if results and not parts:
            return results
        return [*results, message | {"content": as_content(parts)}]

    def _read_part(self, block: Json) -> Json:
        kind, source = block["type"], object_at(block, "source")
        part: Json | None = None
        url = source.get("url")
        if source.get("type") == "base64":
            url = f"data:{source['media_type']};base64,{source['data']}"
        if kind == "text":
            part = {"type": "text", "text": as_text(block["text"])}
        elif kind == "image" and url:
            part = {"type": "image_url", "image_url": {"url": url}}
        elif kind == "document" and source.get("type") == "text":
            part = {"type": "text", "text": as_text(source["data"])}
        elif kind == "document" and source.get("type") == "base64":
            part = {"type": "file", "file": {"filename": "document.pdf", "file_data": url}}
        if part is None:
            self.gaps.append("a block that is not text, an image, a document or a tool's")
            return block
        return part | picked(block, ["cache_control"])

    def write_fields(self, view: Json) -> Json:
        choice, budget, limit = (
            _write_choice(view),
            _thinking_budget(view),
            limit_for(Request(view)),
        )
        thinking: Json | None = None
        # The protocol allows no thinking beside a forced tool, and no sampling settings beside it.
        if budget and limit > _BUDGETS["low"] and (choice or {}).get("type") not in ("any", "tool"):
            tokens = max(_BUDGETS["low"], min(budget, limit // 2))
            thinking = {"type": "enabled", "budget_tokens": tokens}
        shared = _SHARED[:2] if thinking and not self.given else _SHARED
        if object_at(view, "response_format").get("type") == "json_object":
            raise unsupported("JSON mode with no schema", "/v1/messages needs one")
        schema = object_at(object_at(view, "response_format"), "json_schema").get("schema")
        stop = view.get("stop")
        return {name: view.get(name) for name in shared} | {
            "max_tokens": limit,
            "stop_sequences": [stop] if isinstance(stop, str) else stop,
            "metadata": {"user_id": view["user"]} if view.get("user") else None,
            "tools": [_write_tool(tool) for tool in view.get("tools") or ()] or None,
            "tool_choice": choice,
            "thinking": view.get("thinking", thinking),
            "output_config": schema and {"format": {"type": "json_schema", "schema": schema}},
        }

    def write_system(self, messages: list[Json]) -> Any:
        return as_content([part for message in messages for part in as_parts(message["content"])])

    def write_items(self, messages: list[Json]) -> list[Json]:
        written = [
            (m["role"] == "assistant", block) for m in messages for block in _write_blocks(m)
        ]
        return [
            {"role": "assistant" if own else "user", "content": [block for _, block in group]}
            for own, group in itertools.groupby(written, lambda pair: pair[0])
        ]


def limit_for(request: Request) -> int:
    """The output limit that the request has once it is written for /v1/messages."""
    return request.output_limit or _DEFAULT_MAX_TOKENS + _thinking_budget(request.body)


def _thinking_budget(view: Mapping[str, Any]) -> int:
    effort = view.get("reasoning_effort")
    return 0 if effort in (None, "none", "minimal") else _BUDGETS.get(str(effort), _BUDGETS["high"])


def _effort(thinking: Json, effort: object) -> str | None:
    if thinking.get("type") == "disabled":
        return "none"
    if isinstance(effort, str):
        return effort if effort in _BUDGETS else "high"
    budget = thinking.get("budget_tokens")
    fitting = (name for name, most in _BUDGETS.items() if budget and budget <= most)
    return next(fitting, "high" if budget else "medium") if thinking else None


def _write_tool(tool: Json) -> Json:
    function = tool["function"]
    written = {"input_schema": function.get("parameters") or {"type": "object"}}
    written |= picked(function, ["name", "description", "strict"])
    return written | picked(tool, ["cache_control"])


def _write_choice(view: Json) -> Json | None:
    choice, serial = view.get("tool_choice"), view.get("parallel_tool_calls") is False
    if not view.get("tools") or not (choice or serial):
        return None
    written = {"disable_parallel_tool_use": True if serial and choice != "none" else None}
    if isinstance(choice, dict):
        return present({"type": "tool", "name": choice["function"]["name"]} | written)
    return present({"type": "any" if choice == "required" else choice or "auto"} | written)


def _write_blocks(message: Json) -> list[Json]:
    blocks = [_write_part(p) for p in as_parts(message.get("content")) if not _is_blank(p)]
    if message["role"] == "tool":
        result = {
            "type": "tool_result",
            "tool_use_id": portable_id(message["tool_call_id"]),
            "content": blocks,
        }
        return [result | picked(message, ["cache_control"])]
    thoughts = [
        picked(block, ["type", "thinking", "signature", "data"])
        for block in objects_in(message.get("thinking_blocks"))
    ]
    return thoughts + blocks + [_write_call(call) for call in message.get("tool_calls") or ()]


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
