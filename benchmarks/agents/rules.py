"""What a strict server of each protocol refuses. Each function yields a request's faults.

Field names come from the providers' SDKs. The limit of 64 characters on names and ids is OpenAI's,
the placement of system messages in Messages is Anthropic's, and one system message at the start is
what the chat templates of Qwen3.5 and others require.
"""

import json
import re
from collections.abc import Iterator

from anthropic.types.beta.message_create_params import MessageCreateParamsStreaming
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

_NAME = re.compile(r"[\w-]{1,64}", re.ASCII)
_OPEN_SERVERS_FIELDS = {"chat_template_kwargs", "continue_final_message", "add_generation_prompt"}
_OLDER_MODELS_FIELDS = {"temperature", "top_p", "top_k"}
_CHAT_MESSAGE_FIELDS = {"role", "content", "tool_calls", "tool_call_id", "reasoning_content"}
_OUTPUT_OF = {
    "function_call": "function_call_output",
    "custom_tool_call": "custom_tool_call_output",
    "tool_search_call": "tool_search_output",
}


def chat_faults(body: dict) -> Iterator[str]:
    yield from _unknown(
        body, {*CompletionCreateParamsStreaming.__annotations__}, _OPEN_SERVERS_FIELDS
    )
    yield from _long_user(body)
    tools = body.get("tools", [])
    if any(tool.keys() != {"type", "function"} for tool in tools):
        yield "A tool is not a plain function."
        return
    yield from _bad_names([tool["function"]["name"] for tool in tools])
    waiting: list[str] = []
    for place, message in enumerate(body["messages"]):
        role, content = message["role"], message.get("content")
        yield from _unknown(message, _CHAT_MESSAGE_FIELDS, {"prefix"})
        if role not in ("user", "assistant", "tool") and (place or role != "system"):
            yield "A system message must be at the beginning."
        for part in content if isinstance(content, list) else ():
            yield from _unknown(part, {"type", "text", "image_url"})
        if role == "tool" and message["tool_call_id"] in waiting:
            waiting.remove(message["tool_call_id"])
        elif role == "tool" or waiting:
            yield "Each tool call must be followed by its one result."
        for call in message.get("tool_calls", ()):
            waiting.append(call["id"])
            if not isinstance(json.loads(call["function"]["arguments"]), dict):
                yield "A call's arguments are no JSON object."


def responses_faults(body: dict) -> Iterator[str]:
    yield from _unknown(body, {*ResponseCreateParamsStreaming.__annotations__}, {"client_metadata"})
    yield from _long_user(body)
    offered = responses_tools(body)
    names = [name for _, name in offered]
    yield from _bad_names(names, repeats=True)
    waiting: dict[str, str] = {}
    for item in body["input"]:
        kind = item.get("type", "message")
        if kind in _OUTPUT_OF:
            waiting[item["call_id"]] = _OUTPUT_OF[kind]
            name = item.get("name", "tool_search")
            tool = offered.get((item.get("namespace"), name), {})
            if name in names and not kind.startswith(tool.get("type", "none")):
                yield f"A {kind} lacks its tool's namespace, or is of another kind than its tool."
        elif kind in _OUTPUT_OF.values() and waiting.pop(item["call_id"], None) != kind:
            yield f"No call was found for a {kind}."
        elif kind == "reasoning" and not (body.get("store") or item.get("encrypted_content")):
            yield "A reasoning item was not stored."
        parts = item.get("content") or item.get("output")
        for part in parts if isinstance(parts, list) else ():
            if not part["type"].startswith(("input_", "output_", "reasoning_")):
                yield f"A part has the type {part['type']}."
    if waiting:
        yield "No output was found for a call."


def responses_tools(body: dict) -> dict[tuple[str | None, str], dict]:
    """Each tool that the model may call, by its namespace and name."""
    found = {}
    for holder in (body, *body["input"]):
        for tool in holder.get("tools", ()):
            space = tool["name"] if tool["type"] == "namespace" else None
            for inner in tool["tools"] if space else [tool]:
                found[space, inner.get("name", inner["type"])] = inner
    return found


def messages_faults(body: dict) -> Iterator[str]:
    yield from _unknown(body, {*MessageCreateParamsStreaming.__annotations__}, _OLDER_MODELS_FIELDS)
    names = [tool["name"] for tool in body.get("tools", ())]
    yield from _bad_names(names)
    if any(tool.get("input_schema", {}).get("type") != "object" for tool in body.get("tools", ())):
        yield "A tool's input_schema is not of the type object."
    roles = ["start", *(message["role"] for message in body["messages"]), "assistant"]
    waiting: list[str] = []
    for place, message in enumerate(body["messages"], 1):
        around = roles[place - 1], roles[place + 1]
        if message["role"] == "system" and not (
            around[0] in ("user", "system") and around[1] != "user"
        ):
            yield "A system message must follow a user's turn, and not come before another."
        blocks = message["content"] if isinstance(message["content"], list) else []
        if [block.get("tool_use_id") for block in blocks[: len(waiting)]] != waiting:
            yield "Each tool_use must have its tool_result at the start of the next message."
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        for block in blocks:
            if block["type"] == "thinking" and not block.get("signature"):
                yield "A thinking block has no signature."
            if block["type"] == "text" and not block["text"].strip():
                yield "A text block is empty."
            for inner in block["content"] if isinstance(block.get("content"), list) else ():
                if inner["type"] == "tool_reference" and inner["tool_name"] not in names:
                    yield "A tool_reference names no tool."


def _unknown(given: dict, *known: set[str]) -> Iterator[str]:
    for name in sorted(set(given).difference(*known)):
        yield f'Unknown field "{name}".'


def _long_user(body: dict) -> Iterator[str]:
    if len(body.get("user", "")) > 64:
        yield '"user" is longer than 64 characters.'


def _bad_names(names: list[str], *, repeats: bool = False) -> Iterator[str]:
    if not all(map(_NAME.fullmatch, names)):
        yield "A tool's name is too long, or has other letters than are allowed."
    if len(set(names)) < len(names) and not repeats:
        yield "Tools' names must be unique."


FAULTS = {"chat": chat_faults, "responses": responses_faults, "messages": messages_faults}
