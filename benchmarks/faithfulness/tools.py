"""Tools and schemas for requests, made from an example so that cases stay short."""

from typing import Any

_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}


def schema_of(example: Any) -> dict[str, Any]:
    if isinstance(example, list):
        return {"type": "array", "items": schema_of(example[0] if example else "")}
    if not isinstance(example, dict):
        return {"type": _TYPES[type(example)]}
    return {
        "type": "object",
        "properties": {name: schema_of(value) for name, value in example.items()},
        "required": list(example),
        "additionalProperties": False,
    }


def tool_like(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    description = name.replace("_", " ").capitalize()
    function = {"name": name, "description": description, "parameters": schema_of(arguments)}
    return {"type": "function", "function": function}


def tool_turns(name: str, arguments: str, result: str) -> list[dict[str, Any]]:
    """An earlier call, and its result."""
    call = {"id": "call_0", "type": "function", "function": {"name": name, "arguments": arguments}}
    return [
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": result},
    ]
