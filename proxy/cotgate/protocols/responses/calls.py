"""Calls of the tools that a Responses client runs, as calls of plain functions, and back.

Stages, checks and the other protocols know one kind of call: a name and JSON arguments. So a
namespace becomes part of the name, and a custom tool's text becomes the argument `input`.
"""

from typing import NamedTuple

from cotgate.core.tool_names import portable_name
from cotgate.protocols.fields import as_text
from cotgate.text.jsontext import Json, dumps, loads_object

CALL_TYPES = {
    "function": "function_call",
    "custom": "custom_tool_call",
    "tool_search": "tool_search_call",
}
RESULT_TYPES = {
    "function": "function_call_output",
    "custom": "custom_tool_call_output",
    "tool_search": "tool_search_output",
}
# A custom tool's text goes between these, escaped, so that it can be read piece by piece.
INPUT_START, INPUT_END = '{"input":"', '"}'
_KIND_OF_CALL = {call: kind for kind, call in CALL_TYPES.items()}
_DEFAULT_NAMESPACE = "functions"


class Tool(NamedTuple):
    """`kind` is a key of `CALL_TYPES`."""

    kind: str
    name: str
    namespace: str | None = None

    @property
    def function_name(self) -> str:
        if self.namespace in (None, _DEFAULT_NAMESPACE):
            return self.name
        return portable_name(f"{self.namespace.removesuffix('__')}__{self.name}")

    def is_same(self, other: "Tool") -> bool:
        """The default namespace may be named or not."""
        spaces = {each.namespace or _DEFAULT_NAMESPACE for each in (self, other)}
        return (self.kind, self.name) == (other.kind, other.name) and len(spaces) == 1

    def call_fields(self, arguments: str) -> Json:
        """The item for a call with these JSON arguments, without its ids."""
        fields: Json = {"type": CALL_TYPES[self.kind]}
        if self.kind == "tool_search":
            return fields | {"execution": "client", "arguments": loads_object(arguments) or {}}
        fields |= {"name": self.name} | ({"namespace": self.namespace} if self.namespace else {})
        if self.kind == "custom":
            return fields | {"input": _input_in(arguments)}
        return fields | {"arguments": arguments}


def tool_called(item: Json) -> Tool | None:
    """None if the item is no call, or is one that the provider runs itself."""
    kind = _KIND_OF_CALL.get(str(item.get("type")))
    if kind == "tool_search":
        return Tool(kind, kind) if item.get("execution") == "client" else None
    namespace = str(item.get("namespace") or "") or None
    return Tool(kind, str(item.get("name") or ""), namespace) if kind else None


def is_result(item: Json) -> bool:
    if item.get("type") == RESULT_TYPES["tool_search"]:
        return item.get("execution") == "client"
    return item.get("type") in RESULT_TYPES.values()


def arguments_of(call: Json) -> str:
    if call["type"] == CALL_TYPES["custom"]:
        return INPUT_START + escaped(as_text(call["input"])) + INPUT_END
    if call["type"] == CALL_TYPES["tool_search"]:
        return dumps(call["arguments"]).decode()
    return as_text(call["arguments"])


def escaped(text: str) -> str:
    return dumps(text).decode()[1:-1]


def _input_in(arguments: str) -> str:
    """A model may misname the one argument, or write the text with no JSON around it."""
    given = loads_object(arguments)
    if given is None:
        return arguments
    texts = [given["input"]] if "input" in given else list(given.values()) or [""]
    return texts[0] if len(texts) == 1 and isinstance(texts[0], str) else arguments
