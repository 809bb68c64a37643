"""Responses requests, read as chat requests and written from them."""

import itertools
from typing import Any

from cotgate.core.request import OriginalRequest, Request, Turn, text_of
from cotgate.protocols.chat.reasoning import add_fields, unsealed
from cotgate.protocols.responses.items import as_detail, is_own_detail, reasoning_text
from cotgate.protocols.translation import (
    Translator,
    as_content,
    as_parts,
    as_text,
    picked,
    portable_id,
    present,
    tool_call,
    unsupported,
)
from cotgate.text.jsontext import Json, object_at, objects_in

# These stand for text that the server keeps and the gateway can't see.
_STATEFUL_FIELDS = ("previous_response_id", "conversation", "prompt", "background")
_SHARED = ("model", "stream", "temperature", "top_p", "parallel_tool_calls")
_FUNCTION_FIELDS = ("name", "description", "parameters", "strict")


class ResponsesTranslator(Translator):
    protocol = "responses"
    system = "instructions"
    conversation = "input"
    own_fields = frozenset(
        "input instructions max_output_tokens max_tool_calls tools tool_choice text reasoning "
        "include store metadata truncation stream_options top_logprobs context_management".split()
    ).union(_STATEFUL_FIELDS)

    def read_fields(self, body: Json) -> Json:
        self.gaps += [f'"{name}"' for name in _STATEFUL_FIELDS if body.get(name)]
        given = body.get("tools") or ()
        tools = [
            {"type": "function", "function": picked(tool, _FUNCTION_FIELDS)}
            for tool in given
            if tool["type"] == "function"
        ]
        if len(tools) < len(given):
            self.gaps.append("a tool that is not a function")
        choice = body.get("tool_choice")
        if isinstance(choice, dict):
            if choice["type"] != "function":
                self.gaps.append('a "tool_choice" that names no function')
            choice = {"type": "function", "function": picked(choice, ["name"])}
        form = object_at(object_at(body, "text"), "format")
        if form.get("type") == "json_schema":
            schema = picked(form, ["name", "description", "schema", "strict"])
            form = {"type": "json_schema", "json_schema": schema}
        return {
            "max_tokens": body.get("max_output_tokens"),
            "tools": tools or None,
            "tool_choice": choice if tools else None,
            "response_format": form if form.get("type", "text") != "text" else None,
            "reasoning_effort": object_at(body, "reasoning").get("effort"),
        }

    def read_turns(self, body: Json) -> list[Turn]:
        given = body.get("input") or [] if self.gaps else body["input"]
        items = [{"role": "user", "content": given}] if isinstance(given, str) else given
        turns = []
        if instructions := body.get("instructions"):
            turns.append(Turn([], [{"role": "system", "content": as_text(instructions)}]))
        for own, grouped in itertools.groupby(items, _is_the_models):
            group = list(grouped)
            if own:
                turns.append(Turn(group, [self._read_reply(group)]))
            else:
                turns += self._read_items(group)
        return turns

    def _read_reply(self, items: list[Json]) -> Json:
        message: Json = {"role": "assistant"}
        parts = []
        for item in items:
            if item.get("type") == "function_call":
                call = tool_call(item["call_id"], item["name"], as_text(item["arguments"]))
                add_fields(message, {"tool_calls": [call]})
            elif item.get("type") == "reasoning":
                ours = unsealed(item.get("encrypted_content"), reasoning_text(item))
                add_fields(
                    message, {"reasoning_details": [as_detail(item)]} if ours is None else ours
                )
            else:
                parts += self._read_parts(item["content"])
        return message | {"content": as_content(parts)}

    def _read_items(self, items: list[Json]) -> list[Turn]:
        turns: list[Turn] = []
        for is_result, grouped in itertools.groupby(items, _is_result):
            group = list(grouped)
            if is_result:
                turns.append(Turn(group, self._read_results(group)))
            else:
                turns += [Turn([item], [self._read_item(item)]) for item in group]
        return turns

    def _read_results(self, items: list[Json]) -> list[Json]:
        """A tool message holds only text, so images follow all the results in a user turn."""
        messages, others = [], []
        for item in items:
            parts = self._read_parts(item["output"])
            others += [part for part in parts if part["type"] != "text"]
            text = text_of(parts)
            messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": text})
        return messages + [{"role": "user", "content": others}] * bool(others)

    def _read_item(self, item: Json) -> Json:
        if item.get("type", "message") != "message":
            self.gaps.append("an item that is not a message, reasoning or a function's")
            return {"role": "assistant", "content": "", "item": item}
        role = "system" if item["role"] == "developer" else item["role"]
        return {"role": role, "content": as_content(self._read_parts(item["content"]))}

    def _read_parts(self, content: Any) -> list[Json]:
        return [self._read_part(part) for part in as_parts(content)]

    def _read_part(self, part: Json) -> Json:
        kind = part["type"]
        if kind in ("text", "input_text", "output_text", "refusal"):
            return {
                "type": "text",
                "text": as_text(part["refusal" if kind == "refusal" else "text"]),
            }
        if kind == "input_image" and part.get("image_url"):
            image = {"url": part["image_url"]} | picked(part, ["detail"])
            return {"type": "image_url", "image_url": image}
        if kind == "input_file" and part.get("file_data"):
            return {"type": "file", "file": picked(part, ["filename", "file_data"])}
        self.gaps.append("a part that is not text, or an image or a file given in full")
        return part

    def write_fields(self, view: Json) -> Json:
        if view.get("stop"):
            raise unsupported("stop sequences", "/v1/responses has none")
        choice, form = view.get("tool_choice"), object_at(view, "response_format")
        if isinstance(choice, dict):
            choice = {"type": "function"} | choice["function"]
        tools = [
            {"type": "function", "strict": False} | tool["function"]
            for tool in view.get("tools") or ()
        ]
        effort = view.get("reasoning_effort")
        thinks = effort not in (None, "none")
        return {name: view.get(name) for name in _SHARED} | {
            "user": view.get("user") and portable_id(view["user"]),
            "max_output_tokens": Request(view).output_limit,
            "tools": tools or None,
            "tool_choice": choice,
            "text": {"format": picked(form, ["type"]) | form.get("json_schema", {})}
            if form
            else None,
            "reasoning": {"effort": effort} | ({"summary": "auto"} if thinks else {})
            if effort
            else None,
            "include": ["reasoning.encrypted_content"] if thinks else None,
            # Unlike the other protocols, this one has the provider keep the text by default.
            "store": view.get("store", False),
        }

    def write_system(self, messages: list[Json]) -> Any:
        return "\n\n".join(text_of(message["content"]) for message in messages)

    def write_items(self, messages: list[Json]) -> list[Json]:
        items = (item for message in messages for item in _write_message(message))
        stored = self.given.get("store", bool(self.given))
        return [item for item in items if stored or item.keys() != {"type", "id", "summary"}]


def stateful_in(original: OriginalRequest) -> str | None:
    names = _STATEFUL_FIELDS if original.protocol == "responses" else ()
    return next((f'"{name}"' for name in names if original.body.get(name)), None)


def _is_the_models(item: Json) -> bool:
    return item.get("role") == "assistant" or item.get("type") in ("reasoning", "function_call")


def _is_result(item: Json) -> bool:
    return item.get("type") == "function_call_output"


def _write_message(message: Json) -> list[Json]:
    role, content = message["role"], message.get("content")
    if "item" in message:
        return [message["item"]]
    parts = content if isinstance(content, str) else list(map(_write_part, as_parts(content)))
    if role == "tool":
        output = {"call_id": message["tool_call_id"], "output": parts}
        return [{"type": "function_call_output"} | output]
    if role != "assistant":
        return [{"role": role, "content": parts}]
    items = _write_reasoning(objects_in(message.get("reasoning_details")))
    if text := text_of(content):
        items.append({"role": role, "content": text})
    calls = message.get("tool_calls") or ()
    return items + [{"type": "function_call", "call_id": c["id"]} | c["function"] for c in calls]


def _write_reasoning(details: list[Json]) -> list[Json]:
    """An item's raw text comes before the detail that closes it."""
    items, text = [], ""
    for detail in details:
        text += detail.get("text") or ""
        if is_own_detail(detail):
            content = [{"type": "reasoning_text", "text": text}] if text else None
            item = {"type": "reasoning", "id": detail.get("id"), "summary": [], "content": content}
            items.append(present(item | {"encrypted_content": detail.get("data")}))
            text = ""
    return items


def _write_part(part: Json) -> Json:
    if part["type"] == "text":
        return {"type": "input_text", "text": part["text"]}
    if part["type"] == "image_url":
        image = part["image_url"]
        detail = image.get("detail", "auto")
        return {"type": "input_image", "image_url": image["url"], "detail": detail}
    return {"type": "input_file"} | part["file"] if part["type"] == "file" else part
