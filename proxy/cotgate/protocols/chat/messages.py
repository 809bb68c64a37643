"""Building the messages of a chat request."""

from typing import Any

from cotgate.text.jsontext import Json


def as_parts(content: Any) -> list[Json]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    return list(content or ())


def as_content(parts: list[Json]) -> str | list[Json]:
    """A string where that says the same, since every server takes one."""
    if all(part.keys() == {"type", "text"} and part["type"] == "text" for part in parts):
        return "\n".join(part["text"] for part in parts)
    return parts


def tool_call(call_id: str, name: str, arguments: str) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def add_fields(message: Json, fields: Json) -> None:
    for name, value in fields.items():
        message[name] = message[name] + value if name in message else value
