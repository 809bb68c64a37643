"""Chat requests, written as Responses requests."""

from functools import cached_property
from typing import Any

from cotgate.core.request import OriginalRequest, Request, text_of
from cotgate.protocols.chat.messages import as_parts
from cotgate.protocols.errors import unsupported
from cotgate.protocols.fields import picked, without_nulls
from cotgate.protocols.ids import portable_id
from cotgate.protocols.responses.calls import RESULT_TYPES, is_result
from cotgate.protocols.responses.items import is_own_detail
from cotgate.protocols.responses.read_request import ResponsesRequestReader
from cotgate.protocols.responses.tools import TOOL_ITEMS, Toolset
from cotgate.protocols.write_request import RequestWriter
from cotgate.text.jsontext import Json, object_at, objects_in

_SHARED = ("model", "stream", "temperature", "top_p", "parallel_tool_calls")
# OpenAI refuses less: OPENAI_RESPONSES_API_MIN_MAX_OUTPUT_TOKENS in litellm 1.114.
LEAST_OUTPUT_TOKENS = 16


class ResponsesRequestWriter(RequestWriter):
    protocol = "responses"
    system = "instructions"
    conversation = "input"
    own_fields = ResponsesRequestReader.own_fields

    def __init__(self, given: Json) -> None:
        super().__init__(given)
        self._items = objects_in(given.get("input"))

    @cached_property
    def _tools(self) -> Toolset:
        return Toolset(self.given)

    def write_fields(self, view: Json) -> Json:
        if view.get("stop"):
            raise unsupported("stop sequences", "/v1/responses has none")
        choice, form = view.get("tool_choice"), object_at(view, "response_format")
        if isinstance(choice, dict):
            tool = self._tools.tool_named(choice["function"].get("name", ""))
            choice = without_nulls(
                {"type": tool.kind, "name": tool.name, "namespace": tool.namespace}
            )
        wanted = _functions_in(view)
        tools = self._tools.kept(self.given.get("tools") or [], wanted) + self._tools.added(wanted)
        effort, limit = view.get("reasoning_effort"), Request(view).output_limit
        thinks = effort not in (None, "none")
        summary = {"summary": "auto"} if thinks and view.get("reasoning_summary", True) else {}
        return {name: view.get(name) for name in _SHARED} | {
            "user": view.get("user") and portable_id(view["user"]),
            "max_output_tokens": limit and max(limit, LEAST_OUTPUT_TOKENS),
            "tools": tools or None,
            "tool_choice": choice,
            "text": {"format": picked(form, ["type"]) | form.get("json_schema", {})}
            if form
            else None,
            "reasoning": {"effort": effort} | summary if effort else None,
            "include": ["reasoning.encrypted_content"] if thinks else None,
            # Unlike the other protocols, this one has the provider keep the text by default.
            "store": view.get("store", False),
        }

    def write_system(self, messages: list[Json]) -> Any:
        return "\n\n".join(text_of(message["content"]) for message in messages)

    def write_items(self, messages: list[Json]) -> list[Json]:
        items = (item for message in messages for item in self._write_message(message))
        stored = self.given.get("store", bool(self.given))
        return [item for item in items if stored or item.keys() != {"type", "id", "summary"}]

    def _patched(self, original: OriginalRequest, view: Json) -> Json:
        body = super()._patched(original, view)
        if self._items and view.get("tools") != original.view.get("tools"):
            wanted = _functions_in(view)
            body["input"] = [
                item | {"tools": self._tools.kept(item["tools"], wanted)}
                if item.get("type") in TOOL_ITEMS
                else item
                for item in body["input"]
            ]
        return body

    @cached_property
    def _results(self) -> dict[object, Json]:
        """By call id, the fields that make a result one of its call's kind."""
        kinds = (item for item in self._items if is_result(item))
        return {i.get("call_id"): picked(i, ["type", "execution", "tools"]) for i in kinds}

    @cached_property
    def _phases(self) -> dict[str, Json]:
        """By its text, whether a message was a remark or the answer. Some models need that back."""
        said = (item for item in self._items if item.get("role") == "assistant")
        return {text_of(item["content"]): picked(item, ["phase"]) for item in said}

    def _write_message(self, message: Json) -> list[Json]:
        role, content = message["role"], message.get("content")
        if "item" in message:
            return [message["item"]]
        parts = content if isinstance(content, str) else list(map(_write_part, as_parts(content)))
        if role == "tool":
            call_id = message["tool_call_id"]
            result = self._results.get(call_id, {"type": RESULT_TYPES["function"]})
            return [
                result | {"call_id": call_id} | ({} if "tools" in result else {"output": parts})
            ]
        if role != "assistant":
            return [{"role": role, "content": parts}]
        items = _write_reasoning(objects_in(message.get("reasoning_details")))
        if text := text_of(content):
            items.append({"role": role, "content": text} | self._phases.get(text, {}))
        return items + [self._write_call(call) for call in message.get("tool_calls") or ()]

    def _write_call(self, call: Json) -> Json:
        tool = self._tools.tool_named(call["function"]["name"])
        return tool.call_fields(call["function"].get("arguments", "")) | {"call_id": call["id"]}


def _functions_in(view: Json) -> dict[str, Json]:
    return {tool["function"]["name"]: tool["function"] for tool in view.get("tools") or ()}


def _write_reasoning(details: list[Json]) -> list[Json]:
    """An item's raw text comes before the detail that closes it."""
    items, text = [], ""
    for detail in details:
        text += detail.get("text") or ""
        if is_own_detail(detail):
            content = [{"type": "reasoning_text", "text": text}] if text else None
            item = {"type": "reasoning", "id": detail.get("id"), "summary": [], "content": content}
            items.append(without_nulls(item | {"encrypted_content": detail.get("data")}))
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
