"""Messages requests, read as chat requests."""

from functools import cached_property

from cotgate.core.request import Turn
from cotgate.protocols.chat.messages import add_fields, as_content, as_parts, tool_call
from cotgate.protocols.errors import invalid
from cotgate.protocols.fields import as_text, picked
from cotgate.protocols.ids import portable_user
from cotgate.protocols.messages.tools import TOOL_CHANGES, Toolset
from cotgate.protocols.read_request import RequestReader
from cotgate.protocols.signatures import fields_in_signature
from cotgate.text.jsontext import Json, dumps, object_at

THINKING_BUDGETS = {"low": 1024, "medium": 4096, "high": 16384}
_CHOICES = {"auto": "auto", "any": "required", "none": "none"}


class MessagesRequestReader(RequestReader):
    protocol = "messages"
    own_fields = frozenset(
        "system messages max_tokens tools tool_choice stop_sequences metadata thinking "
        "output_config output_format mcp_servers container context_management service_tier "
        "cache_control inference_geo speed".split()
    )

    @cached_property
    def _tools(self) -> Toolset:
        return Toolset(self.given)

    def read_fields(self, body: Json) -> Json:
        self.gaps += [f'"{name}"' for name in ("mcp_servers", "container") if body.get(name)]
        choice, output = object_at(body, "tool_choice"), object_at(body, "output_config")
        named = {"type": "function", "function": {"name": choice.get("name")}}
        schema = (output.get("format") or body.get("output_format") or {}).get("schema")
        formatted = {"type": "json_schema", "json_schema": {"name": "output", "schema": schema}}
        tools = list(self._tools.offered.values())
        if self._tools.has_providers_own:
            self.gaps.append("a tool of the provider's own")
        return {
            "max_tokens": body.get("max_tokens"),
            "stop": body.get("stop_sequences") or None,
            "user": portable_user(object_at(body, "metadata").get("user_id")),
            "tools": tools or None,
            "tool_choice": _CHOICES.get(choice["type"], named) if choice and tools else None,
            "parallel_tool_calls": False if choice.get("disable_parallel_tool_use") else None,
            "response_format": formatted if schema else None,
            "reasoning_effort": _effort(object_at(body, "thinking"), output.get("effort")),
        }

    def read_turns(self, body: Json) -> list[Turn]:
        if not isinstance(body["messages"], list):
            raise invalid('"messages" must be a list.')
        turns, user_follows = [], False
        for message in reversed(body["messages"]):
            expired = user_follows and message.get("clear_at") == "next_user_message"
            turns.append(Turn([message], [] if expired else self._read_message(message)))
            user_follows |= message["role"] == "user"
        turns.reverse()
        if system := [self._read_part(block) for block in as_parts(body.get("system"))]:
            turns.insert(0, Turn([], [{"role": "system", "content": as_content(system)}]))
        return turns

    def _read_message(self, given: Json) -> list[Json]:
        message: Json = {"role": given["role"]}
        results, parts = [], []
        is_system = given["role"] == "system"
        for block in as_parts(given.get("content") if is_system else given["content"]):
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
                ours = fields_in_signature(
                    block.get("signature") or block.get("data"), block.get("thinking", "")
                )
                add_fields(message, {"thinking_blocks": [block]} if ours is None else ours)
            elif block["type"] not in TOOL_CHANGES:
                parts.append(self._read_part(block))
        if (results or is_system) and not parts:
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
        elif kind == "tool_reference":
            part = {"type": "text", "text": f"You can now call {as_text(block['tool_name'])}."}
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


def _effort(thinking: Json, effort: object) -> str | None:
    if thinking.get("type") == "disabled":
        return "none"
    if isinstance(effort, str):
        return effort if effort in THINKING_BUDGETS else "high"
    budget = thinking.get("budget_tokens")
    fitting = (name for name, most in THINKING_BUDGETS.items() if budget and budget <= most)
    return next(fitting, "high" if budget else "medium") if thinking else None
