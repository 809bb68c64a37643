"""The tools that a Responses request offers, as plain functions, and back."""

from collections.abc import Iterator

from cotgate.protocols.fields import as_text, picked
from cotgate.protocols.responses.calls import Tool, tool_called
from cotgate.text.jsontext import Json, object_at, objects_in

TOOL_ITEMS = ("additional_tools", "tool_search_output")
_FUNCTION_FIELDS = ("description", "parameters", "strict")
_INPUT_NOTE = "The tool's whole input, as plain text."


class Toolset:
    """All that `body` declares: in `tools`, in namespaces, and in items of the conversation.

    `functions` holds those that the model may call now, by their names as functions.
    `providers_own` holds the types of those that the client does not run.
    """

    def __init__(self, body: Json) -> None:
        self.functions: dict[str, Json] = {}
        self.providers_own: list[str] = []
        self.has_name_clash = False
        self._declared: dict[str, Tool] = {}
        items = objects_in(body.get("input"))
        self._called = {tool.function_name: tool for tool in map(tool_called, items) if tool}
        holders = [body, *(item for item in items if item.get("type") in TOOL_ITEMS)]
        searches = any(
            t.get("type") == "tool_search" for h in holders for t in h.get("tools") or ()
        )
        for holder in holders:
            defers = searches and holder.get("type") != "tool_search_output"
            for definition in holder.get("tools") or ():
                self._add(definition, defers=defers)

    def tool_named(self, function_name: str) -> Tool:
        known = self._declared.get(function_name) or self._called.get(function_name)
        return known or Tool("function", function_name)

    def added(self, wanted: dict[str, Json]) -> list[Json]:
        """Definitions for those of the functions that the request did not declare."""
        new = (function for name, function in wanted.items() if name not in self._declared)
        return [{"type": "function", "strict": False} | function for function in new]

    def kept(
        self, definitions: list[Json], wanted: dict[str, Json], namespace: str | None = None
    ) -> list[Json]:
        """The definitions in their own form, with what a stage did to their functions."""
        kept = []
        for definition in definitions:
            tool = _tool_defined(definition, namespace)
            if definition["type"] == "namespace":
                inner = self.kept(definition["tools"], wanted, definition["name"])
                kept += [definition | {"tools": inner}] if inner else []
            elif tool is None or tool.function_name not in self.functions:
                kept.append(definition)
            elif function := wanted.get(tool.function_name):
                before = self.functions[tool.function_name]
                names = ["description"] if tool.kind == "custom" else _FUNCTION_FIELDS
                changed = (name for name in names if function.get(name) != before.get(name))
                kept.append(definition | picked(function, changed))
        return kept

    def _add(self, given: Json, *, defers: bool) -> None:
        # A namespace's description can be long, so only its first tool carries it.
        preface = given.get("description") if given["type"] == "namespace" else None
        for definition, tool in _members(given):
            if tool is None:
                self.providers_own.append(definition["type"])
                continue
            name = tool.function_name
            self.has_name_clash |= not self._declared.get(name, tool).is_same(tool)
            self._declared[name] = tool
            if not (defers and definition.get("defer_loading")):
                self.functions[name], preface = _as_function(definition, name, preface), None


def _members(given: Json) -> Iterator[tuple[Json, Tool | None]]:
    namespace = as_text(given["name"]) if given["type"] == "namespace" else None
    for definition in [given] if namespace is None else given["tools"]:
        yield definition, _tool_defined(definition, namespace)


def _tool_defined(definition: Json, namespace: str | None) -> Tool | None:
    kind = definition["type"]
    if kind in ("function", "custom"):
        return Tool(kind, as_text(definition["name"]), namespace)
    is_clients = kind == "tool_search" and definition.get("execution") == "client"
    return Tool(kind, kind) if is_clients else None


def _as_function(definition: Json, name: str, preface: str | None) -> Json:
    function = {"name": name} | picked(definition, _FUNCTION_FIELDS)
    if preface:
        function["description"] = f"{preface}\n\n{function.get('description', '')}".strip()
    if definition["type"] == "custom":
        note, form = _INPUT_NOTE, object_at(definition, "format")
        if form.get("type") == "grammar":
            note += f" It must follow this {form['syntax']} grammar:\n{form['definition']}"
        text = {"input": {"type": "string", "description": note}}
        function["parameters"] = {"type": "object", "properties": text, "required": ["input"]}
    return function
