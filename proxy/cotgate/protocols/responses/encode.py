"""Events, written as a Responses stream or body."""

from functools import cached_property

from cotgate.core.events import Event, Finish, Reasoning, Text, ToolCall
from cotgate.core.flow import FlowState
from cotgate.errors import GatewayError
from cotgate.protocols.blocks import BlockEncoder, Frames
from cotgate.protocols.chat.reasoning import own_fields
from cotgate.protocols.errors import error_json
from cotgate.protocols.extra_fields import scrubbed
from cotgate.protocols.fields import picked
from cotgate.protocols.ids import new_id
from cotgate.protocols.responses.calls import INPUT_START, Tool, escaped, tool_called
from cotgate.protocols.responses.items import (
    ARGUMENTS,
    CUSTOM_INPUT,
    ENDINGS,
    PART_OF_EVENTS,
    PARTS,
    is_from_events,
    is_own_detail,
)
from cotgate.protocols.responses.tools import Toolset
from cotgate.protocols.signatures import signature_for
from cotgate.protocols.sse import named_event
from cotgate.text.jsontext import Json, object_at, objects_in
from cotgate.text.tokens import Tokens, cache_writes

_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}
_ID_PREFIXES = {"function": "fc", "custom": "ctc", "tool_search": "tsc"}
_ECHOED: Json = {
    "parallel_tool_calls": True,
    "tool_choice": "auto",
    "tools": [],
    "metadata": {},
    "text": {"format": {"type": "text"}},
} | dict.fromkeys(["instructions", "max_output_tokens", "reasoning", "temperature", "top_p"])


class ResponsesEncoder(BlockEncoder):
    def __init__(self, flow: FlowState) -> None:
        super().__init__(flow)
        self._response: Json = {}
        self._output: list[Json] = []
        self._item: Json = {}
        self._part: str | None = None
        self._pieces: list[str] = []
        self._trace: list[Reasoning] = []
        self._arguments: list[str] = []
        self._upstream_item: Json = {}
        self._sequence = 0
        self._ended = False

    @cached_property
    def _asked(self) -> Json:
        original = self._flow.exchange.request.original
        return original.body if original else {}

    @cached_property
    def _tools(self) -> Toolset:
        return Toolset(self._asked)

    def push(self, event: Event) -> bytes:
        self._upstream_item = _item_in(event) or self._upstream_item
        return super().push(event)

    def failure(self, error: GatewayError) -> bytes:
        """The `openai` SDK raises only if a frame has `error`; its types want the flat fields."""
        shown = error_json(error, "responses")["error"]
        flat = {name: shown.get(name) for name in ("code", "message", "param")}
        failed = self._encoded(self._failed(error))
        return failed + named_event(self._frame("error", **flat, error=shown))

    def _failed(self, error: GatewayError) -> Frames:
        """Codex reads only this frame. Its code must be one of the protocol's own."""
        code = "invalid_prompt" if error.status in (400, 403) else "server_error"
        cause = {"code": code, "message": error.message}
        response = self._response | {"status": "failed", "output": self._output, "error": cause}
        if self._begun and not self._ended:
            yield self._frame("response.failed", response=response)

    def _only_opens_block(self, frame: Json) -> bool:
        kind = str(frame.get("type"))
        if kind == "response.output_item.added":
            return is_from_events(object_at(frame, "item"))
        return kind.endswith("_part.added")

    def _may_relay(self, frame: Json) -> bool:
        # The last frame repeats the reply, and may add what no stage has seen.
        repeats = frame.get("type") in ENDINGS and self._flow.conceals
        return not repeats and super()._may_relay(frame)

    def _observe(self, frame: Json) -> None:
        self._sequence += 1
        kind = str(frame.get("type"))
        stem, _, step = kind.rpartition(".")
        if "response" in frame:
            self._begun, self._ended = True, kind in ENDINGS
            self._response = object_at(frame, "response")
        elif kind == "response.output_item.added":
            self._item, self._part, self._pieces = dict(object_at(frame, "item")), None, []
            is_custom = self._item.get("type") == "custom_tool_call"
            self._arguments = [INPUT_START] if is_custom and self._relaying else []
        elif kind == "response.output_item.done":
            self._output.append(object_at(frame, "item"))
            self._item, self._part, self._open_call = {}, None, None
        elif step == "delta" and (stem in PART_OF_EVENTS or stem in (ARGUMENTS, CUSTOM_INPUT)):
            self._part = PART_OF_EVENTS.get(stem)
            self._pieces.append(str(frame.get("delta") or ""))
            if stem == CUSTOM_INPUT:
                self._arguments.append(escaped(self._pieces[-1]))
        elif (
            kind.endswith("_part.done") and (part := object_at(frame, "part")).get("type") in PARTS
        ):
            holder = PARTS[part["type"]].holder
            self._item[holder] = [*objects_in(self._item.get(holder)), part]
            self._part, self._pieces = None, []

    def _has_ended(self) -> bool:
        return self._ended

    def _reply(self) -> Json:
        return self._response

    def _opening(self, native: Json) -> Frames:
        exchange = self._flow.exchange
        echoed = {name: self._asked.get(name, default) for name, default in _ECHOED.items()}
        ours = self._identity("resp") | echoed | {"object": "response", "store": False}
        ours |= {"created_at": int(exchange.created), "error": None, "incomplete_details": None}
        response = (object_at(native, "response") or ours) | {"status": "in_progress", "output": []}
        yield self._frame("response.created", response=response)
        yield self._frame("response.in_progress", response=response)

    def _text(self, event: Text) -> Frames:
        if self._item.get("type") != "message":
            item = {"type": "message", "role": "assistant", "status": "in_progress", "content": []}
            yield from self._start(item | picked(self._upstream_item, ["phase"]), event, "msg")
        yield from self._add("output_text", event.text)

    def _reasoning(self, event: Reasoning) -> Frames:
        if self._item.get("type") != "reasoning":
            yield from self._start({"type": "reasoning", "summary": []}, event, "rs")
        if event.text:
            yield from self._add("summary_text" if event.summary else "reasoning_text", event.text)
        self._trace.append(event)
        details = objects_in(own_fields(event).get("reasoning_details"))
        if own := next(filter(is_own_detail, details), None):
            self._trace.clear()
            self._item["encrypted_content"] = own.get("data")
        if own or event.signature:
            yield from self._stop()

    def _call(self, event: ToolCall, *, opens: bool) -> Frames:
        if opens:
            tool = tool_called(_item_in(event))
            if tool is None or tool.function_name != event.name:
                tool = self._tools.tool_named(event.name or "")
            call = {"call_id": event.id or new_id("call"), "status": "in_progress"}
            yield from self._start(tool.call_fields("") | call, event, _ID_PREFIXES[tool.kind])
            self._open_call = event.block
        if self._item.get("type") != "function_call":
            # What these calls hold can be read only from the whole of the arguments.
            self._arguments.append(event.arguments)
        elif event.arguments:
            yield self._in_item(f"{ARGUMENTS}.delta", delta=event.arguments)

    def _end_call(self, tool: Tool) -> Frames:
        if tool.kind == "function":
            if not self._pieces:
                yield self._in_item(f"{ARGUMENTS}.delta", delta="{}")
            self._item["arguments"] = arguments = "".join(self._pieces)
            yield self._in_item(f"{ARGUMENTS}.done", name=tool.name, arguments=arguments)
            return
        self._item |= tool.call_fields("".join(self._arguments))
        if tool.kind == "custom":
            text = self._item["input"]
            if unsent := text.removeprefix("".join(self._pieces)):
                yield self._in_item(f"{CUSTOM_INPUT}.delta", delta=unsent)
            yield self._in_item(f"{CUSTOM_INPUT}.done", input=text)

    def _other(self, native: Json) -> Frames:
        item = object_at(native, "item")
        if native.get("type") == "response.output_item.done" and not is_from_events(item):
            if self._item.get("id") != item.get("id"):
                yield from self._stop()
                yield self._of_item("added", item)
            yield self._of_item("done", item)

    def _closing(self, finish: Finish, usage: Tokens) -> Frames:
        cause = _INCOMPLETE.get(finish.reason)
        status = "incomplete" if cause else "completed"
        yield from self._stop(status)
        ours: Json = {"status": status, "incomplete_details": cause and {"reason": cause}}
        ours["usage"] = {
            "input_tokens": usage.input_tokens,
            "input_tokens_details": {
                "cached_tokens": usage.cached_tokens,
                "cache_write_tokens": cache_writes(usage)[0],
            },
            "output_tokens": usage.output_tokens,
            "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
            "total_tokens": usage.total,
        }
        if finish.source and finish.source.native and not finish.written:
            ours = scrubbed(self._flow, object_at(finish.source.native.data, "response"))
        response = self._response | ours | {"output": self._output} | self._results()
        response.pop("output_text", None)
        yield self._frame(f"response.{status}", response=response)

    def _start(self, item: Json, event: Event, prefix: str) -> Frames:
        """An upstream that keeps its items wants them back under the same ids."""
        yield from self._stop()
        native = event.source.native.data if event.source and event.source.native else {}
        own = str(native.get("item_id") or _item_in(event).get("id") or "")
        fits = own.startswith(prefix) and all(own != done.get("id") for done in self._output)
        yield self._of_item("added", {"id": own if fits else new_id(prefix)} | item)

    def _add(self, name: str, text: str) -> Frames:
        if self._part != name:
            yield from self._end_part()
            yield self._in_part(name, f"{PARTS[name].frames}.added", part=_part(name, ""))
        yield self._in_part(name, f"{PARTS[name].events}.delta", delta=text, **_logprobs(name))

    def _end_part(self) -> Frames:
        if name := self._part:
            kind, text = PARTS[name], "".join(self._pieces)
            yield self._in_part(
                name, f"{kind.events}.done", **{kind.field: text}, **_logprobs(name)
            )
            yield self._in_part(name, f"{kind.frames}.done", part=_part(name, text))

    def _stop(self, status: str = "completed") -> Frames:
        if not self._item:
            return
        yield from self._end_part()
        if tool := tool_called(self._item):
            yield from self._end_call(tool)
        elif signature := signature_for(self._trace):
            self._item["encrypted_content"] = signature
        self._trace.clear()
        ended = {"status": status} if self._item.get("status") else {}
        yield self._of_item("done", self._item | ended)

    def _frame(self, kind: str, /, **fields: object) -> Json:
        return {"type": kind, "sequence_number": self._sequence, **fields}

    def _of_item(self, step: str, item: Json) -> Json:
        return self._frame(
            f"response.output_item.{step}", output_index=len(self._output), item=item
        )

    def _in_item(self, kind: str, /, **fields: object) -> Json:
        place = {"item_id": self._item.get("id"), "output_index": len(self._output)}
        return self._frame(kind, **place, **fields)

    def _in_part(self, name: str, kind: str, /, **fields: object) -> Json:
        holder = PARTS[name].holder
        place = {f"{holder}_index": len(objects_in(self._item.get(holder)))}
        return self._in_item(kind, **place, **fields)


def _item_in(event: Event) -> Json:
    native = event.source.native if event.source else None
    return object_at(native.data, "item") if native else {}


def _part(name: str, text: str) -> Json:
    return {"type": name, PARTS[name].field: text} | (
        {"annotations": []} if _logprobs(name) else {}
    )


def _logprobs(name: str) -> Json:
    return {"logprobs": []} if name == "output_text" else {}
