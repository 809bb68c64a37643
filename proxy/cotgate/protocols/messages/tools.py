"""The tools that a Messages request offers, as plain functions, and back."""

from collections.abc import Iterator

from cotgate.protocols.fields import picked
from cotgate.text.jsontext import Json, object_at, objects_in

TOOL_CHANGES = ("tool_addition", "tool_removal")


class Toolset:
    """`offered` holds the tools that the model may call now, in chat's shape and by name.

    A deferred tool is among them once a tool's result or a system message has referred to it.
    """

    def __init__(self, body: Json) -> None:
        self.has_providers_own = False
        self._given: list[Json] = body.get("tools") or []
        declared = {tool.get("name"): tool for tool in self._given}
        shown = {name: not tool.get("defer_loading") for name, tool in declared.items()}
        for block in _blocks_in(body):
            if block.get("type") == "tool_reference":
                shown[block["tool_name"]] = True
            elif block.get("type") in TOOL_CHANGES:
                if definition := object_at(block["tool"], "definition"):
                    declared[definition.get("name")] = definition
                shown[(definition or block["tool"]).get("name")] = block["type"] == "tool_addition"
        self.offered: dict[object, Json] = {}
        for name, tool in declared.items():
            if tool.get("type") not in (None, "custom"):
                self.has_providers_own = True
            elif shown[name]:
                self.offered[name] = _as_function(tool)

    def written(self, tools: list[Json]) -> list[Json]:
        """The request's `tools`. A definition that no stage changed goes as it came."""
        wanted = {tool["function"]["name"]: tool for tool in tools}
        same = {name for name, tool in wanted.items() if self.offered.get(name) == tool}
        kept = [
            t for t in self._given if t.get("name") in same or t.get("name") not in self.offered
        ]
        return kept + [_definition(tool) for name, tool in wanted.items() if name not in same]


def _blocks_in(body: Json) -> Iterator[Json]:
    for message in objects_in(body.get("messages")):
        for block in objects_in(message.get("content")):
            yield block
            yield from objects_in(block.get("content"))


def _as_function(tool: Json) -> Json:
    function = {"name": tool["name"], "parameters": tool.get("input_schema") or {}}
    function |= picked(tool, ["description", "strict"])
    return {"type": "function", "function": function} | picked(tool, ["cache_control"])


def _definition(tool: Json) -> Json:
    function = tool["function"]
    written = {"input_schema": {"type": "object"} | (function.get("parameters") or {})}
    written |= picked(function, ["name", "description", "strict"])
    return written | picked(tool, ["cache_control"])
