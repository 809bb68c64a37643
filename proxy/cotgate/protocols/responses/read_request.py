"""Responses requests, read as chat requests."""

import itertools
from functools import cached_property
from typing import Any

from cotgate.core.request import OriginalRequest, Turn, text_of
from cotgate.protocols.chat.messages import add_fields, as_content, as_parts, tool_call
from cotgate.protocols.fields import as_text, picked
from cotgate.protocols.read_request import RequestReader
from cotgate.protocols.responses.calls import (
    Tool,
    arguments_of,
    is_result,
    tool_called,
)
from cotgate.protocols.responses.items import as_detail, reasoning_text
from cotgate.protocols.responses.tools import Toolset
from cotgate.protocols.signatures import fields_in_signature
from cotgate.text.jsontext import Json, object_at, objects_in

# These stand for text that the server keeps and the gateway can't see.
_STATEFUL_FIELDS = ("previous_response_id", "conversation", "prompt", "background")
_SETTINGS_ITEM = "configuration_update"


class ResponsesRequestReader(RequestReader):
    protocol = "responses"
    own_fields = frozenset(
        "input instructions max_output_tokens max_tool_calls tools tool_choice text reasoning "
        "include store metadata truncation stream_options top_logprobs context_management "
        "client_metadata prompt_cache_key prompt_cache_options prompt_cache_retention "
        "service_tier".split()
    ).union(_STATEFUL_FIELDS)

    def __init__(self, given: Json) -> None:
        super().__init__(given)
        self._items = objects_in(given.get("input"))
        self._answered: set[str] = set()

    @cached_property
    def _tools(self) -> Toolset:
        return Toolset(self.given)

    def read_fields(self, body: Json) -> Json:
        self.gaps += [f'"{name}"' for name in _STATEFUL_FIELDS if body.get(name)]
        choice = self._read_choice(body.get("tool_choice"))
        tools = self._read_tools(optional=choice in (None, "auto", "none"))
        form = self._setting("text", "format") or {}
        if form.get("type") == "json_schema":
            schema = picked(form, ["name", "description", "schema", "strict"])
            form = {"type": "json_schema", "json_schema": schema}
        return {
            "max_tokens": body.get("max_output_tokens"),
            "tools": tools or None,
            "tool_choice": choice if tools else None,
            "response_format": form if form.get("type", "text") != "text" else None,
            "reasoning_effort": self._setting("reasoning", "effort"),
        }

    def _setting(self, field: str, name: str) -> Any:
        """An item of the conversation may have changed it."""
        updates = [item for item in self._items if item.get("type") == _SETTINGS_ITEM]
        values = (object_at(holder, field).get(name) for holder in reversed([self.given, *updates]))
        return next(filter(None, values), None)

    def _read_choice(self, choice: Any) -> Any:
        if not isinstance(choice, dict):
            return choice
        if choice["type"] not in ("function", "custom"):
            self.gaps.append('a "tool_choice" that names no function')
            return {"type": "function", "function": {}}
        tool = Tool(choice["type"], as_text(choice["name"]), choice.get("namespace"))
        return {"type": "function", "function": {"name": tool.function_name}}

    def _read_tools(self, *, optional: bool) -> list[Json]:
        """An agent offers web search with every request, and can work without it."""
        functions, own = self._tools.functions, self._tools.providers_own
        if own and functions and optional and all(kind.startswith("web_search") for kind in own):
            self.may_search = True
        elif own:
            self.gaps.append("a tool of the provider's own")
        if self._tools.has_name_clash:
            self.gaps.append("two tools that would have the same name as functions")
        return [{"type": "function", "function": function} for function in functions.values()]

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
            if tool := tool_called(item):
                call = tool_call(item["call_id"], tool.function_name, arguments_of(item))
                add_fields(message, {"tool_calls": [call]})
                self._answered.discard(call["id"])  # Some servers number each turn's calls from 0.
            elif item.get("type") == "reasoning":
                ours = fields_in_signature(item.get("encrypted_content"), reasoning_text(item))
                add_fields(
                    message, {"reasoning_details": [as_detail(item)]} if ours is None else ours
                )
            else:
                parts += self._read_parts(item["content"])
        return message | {"content": as_content(parts)}

    def _read_items(self, items: list[Json]) -> list[Turn]:
        turns: list[Turn] = []
        for are_results, grouped in itertools.groupby(items, is_result):
            group = list(grouped)
            if are_results:
                turns.append(Turn(group, self._read_results(group)))
            else:
                turns += [Turn([item], self._read_item(item)) for item in group]
        return turns

    def _read_results(self, items: list[Json]) -> list[Json]:
        """A call has one tool message, of text. Images and late output follow in a user turn."""
        texts: dict[str, list[Json]] = {}
        others = []
        for item in items:
            call_id = item.get("call_id")
            parts = self._read_parts(_loaded(item) if "tools" in item else item["output"])
            if call_id is None or call_id in self._answered:
                others += parts
                continue
            texts.setdefault(call_id, []).extend(part for part in parts if part["type"] == "text")
            others += [part for part in parts if part["type"] != "text"]
        self._answered.update(texts)
        messages: list[Json] = [
            {"role": "tool", "tool_call_id": call_id, "content": text_of(parts)}
            for call_id, parts in texts.items()
        ]
        return messages + ([{"role": "user", "content": as_content(others)}] if others else [])

    def _read_item(self, item: Json) -> list[Json]:
        kind = item.get("type", "message")
        if kind == "additional_tools" or (kind == _SETTINGS_ITEM and not item.get("tools")):
            return []
        if kind == "agent_message":
            parts = as_parts(f"From {item['author']}:") + self._read_parts(item["content"])
            return [{"role": "user", "content": as_content(parts)}]
        if kind != "message":
            self.gaps.append("an item that is not a message, reasoning, or a client's tool's")
            return [{"role": "assistant", "content": "", "item": item}]
        role = "system" if item["role"] == "developer" else item["role"]
        return [{"role": role, "content": as_content(self._read_parts(item["content"]))}]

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


def stateful_in(original: OriginalRequest) -> str | None:
    names = _STATEFUL_FIELDS if original.protocol == "responses" else ()
    return next((f'"{name}"' for name in names if original.body.get(name)), None)


def _is_the_models(item: Json) -> bool:
    is_call = tool_called(item) is not None
    return is_call or item.get("role") == "assistant" or item.get("type") == "reasoning"


def _loaded(search_result: Json) -> str:
    names = ", ".join(Toolset(picked(search_result, ["tools"])).functions)
    return f"You can now call {names}." if names else "No tool was found."
