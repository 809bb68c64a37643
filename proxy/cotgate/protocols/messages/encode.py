"""Events, written as a Messages stream or body."""

from cotgate.core.events import Finish, Reasoning, Text, ToolCall
from cotgate.core.flow import FlowState
from cotgate.errors import GatewayError
from cotgate.protocols.blocks import BlockEncoder, Frames
from cotgate.protocols.chat.reasoning import own_fields
from cotgate.protocols.errors import error_json
from cotgate.protocols.extra_fields import scrubbed
from cotgate.protocols.ids import new_id
from cotgate.protocols.signatures import signature_for
from cotgate.protocols.sse import named_event
from cotgate.text.jsontext import Json, loads_object, object_at, objects_in
from cotgate.text.tokens import Tokens, cache_writes

_STOP_REASONS = {"length": "max_tokens", "content_filter": "refusal"}
_FROM_EVENTS = ("text", "thinking", "redacted_thinking", "tool_use")
_PIECES = ("text", "thinking", "signature", "partial_json")


class MessagesEncoder(BlockEncoder):
    def __init__(self, flow: FlowState) -> None:
        super().__init__(flow)
        self._message: Json = {}
        self._blocks: list[tuple[Json, dict[str, list[str]]]] = []
        self._open: str | None = None
        self._unsigned: list[Reasoning] = []
        self._stopped = False

    def failure(self, error: GatewayError) -> bytes:
        return named_event(error_json(error, "messages"))

    def _only_opens_block(self, frame: Json) -> bool:
        return object_at(frame, "content_block").get("type") in _FROM_EVENTS

    def _observe(self, frame: Json) -> None:
        delta = object_at(frame, "delta")
        match frame.get("type"):
            case "message_start":
                self._begun, self._message = True, dict(object_at(frame, "message"))
            case "content_block_start":
                self._blocks.append((object_at(frame, "content_block"), {}))
                self._open = self._blocks[-1][0].get("type")
            case "content_block_delta" if self._blocks and not self._flow.http.streaming:
                for name in filter(delta.get, _PIECES):
                    self._blocks[-1][1].setdefault(name, []).append(delta[name])
            case "content_block_stop":
                self._open = self._open_call = None
            case "message_delta":
                usage = object_at(self._message, "usage") | object_at(frame, "usage")
                self._message |= delta | {"usage": usage} | self._results()
                self._stopped = bool(delta.get("stop_reason"))

    def _has_ended(self) -> bool:
        return self._stopped

    def _reply(self) -> Json:
        return self._message | {"content": [self._whole_block(*block) for block in self._blocks]}

    def _whole_block(self, start: Json, pieces: dict[str, list[str]]) -> Json:
        block = start | {
            name: start.get(name, "") + "".join(parts) for name, parts in pieces.items()
        }
        if arguments := block.pop("partial_json", "").strip():
            parsed = loads_object(arguments)
            if parsed is None and self._message["stop_reason"] != "max_tokens":
                message = "The model called a tool with arguments that are no JSON object."
                raise GatewayError(502, "upstream_invalid_reply", message)
            block["input"] = parsed or {}
        return block

    def _opening(self, native: Json) -> Frames:
        message = object_at(native, "message") or self._identity("msg") | {
            "type": "message",
            "role": "assistant",
            "stop_reason": None,
            "stop_sequence": None,
            "usage": {"input_tokens": 0, "output_tokens": 0},
        }
        yield {"type": "message_start", "message": message | {"content": []}}

    def _text(self, event: Text) -> Frames:
        if self._open != "text":
            yield from self._start({"type": "text", "text": ""})
        yield self._delta("text", event.text)

    def _reasoning(self, event: Reasoning) -> Frames:
        blocks = objects_in(own_fields(event).get("thinking_blocks"))
        if not any(block.get("thinking") for block in blocks) and (event.text or not blocks):
            blocks.insert(0, {"thinking": event.text})
        for block in blocks:
            if block.get("type") == "redacted_thinking":
                yield from self._start({"type": "redacted_thinking", "data": block.get("data")})
                continue
            if self._open != "thinking":
                yield from self._start({"type": "thinking", "thinking": "", "signature": ""})
            if block.get("thinking"):
                yield self._delta("thinking", block["thinking"])
            if block.get("signature"):
                self._unsigned.clear()
                yield self._delta("signature", block["signature"])
                yield from self._stop()
        if "thinking_blocks" not in own_fields(event):
            self._unsigned.append(event)

    def _call(self, event: ToolCall, *, opens: bool) -> Frames:
        if opens:
            call: Json = {"id": event.id or new_id("toolu"), "name": event.name, "input": {}}
            yield from self._start({"type": "tool_use"} | call)
            self._open_call = event.block
        if event.arguments:
            yield self._piece({"type": "input_json_delta", "partial_json": event.arguments})

    def _other(self, native: Json) -> Frames:
        block, delta = object_at(native, "content_block"), object_at(native, "delta")
        if block and block.get("type") not in _FROM_EVENTS:
            yield from self._start(block)
        elif native.get("type") == "content_block_delta" and (
            self._open == "text" if "citation" in delta else self._open not in (None, *_FROM_EVENTS)
        ):
            yield self._piece(delta)

    def _closing(self, finish: Finish, usage: Tokens) -> Frames:
        yield from self._stop()
        if not self._stopped:
            native = finish.source.native if finish.source and not finish.written else None
            reason = _STOP_REASONS.get(finish.reason, "tool_use" if self._has_calls else "end_turn")
            counts = {
                "input_tokens": usage.input_tokens - usage.cached_tokens,
                "cache_read_input_tokens": usage.cached_tokens,
                "output_tokens": usage.output_tokens,
            }
            if written := min(cache_writes(usage)[0], counts["input_tokens"]):
                counts["input_tokens"] -= written
                counts["cache_creation_input_tokens"] = written
            ours = {"delta": {"stop_reason": reason, "stop_sequence": None}, "usage": counts}
            ending = scrubbed(self._flow, native.data) if native else ours
            yield {"type": "message_delta"} | ending | self._results()
        yield {"type": "message_stop"}

    def _start(self, block: Json) -> Frames:
        yield from self._stop()
        yield {"type": "content_block_start", "index": len(self._blocks), "content_block": block}

    def _stop(self) -> Frames:
        if self._open == "thinking" and (signature := signature_for(self._unsigned)):
            yield self._delta("signature", signature)
        self._unsigned.clear()
        if self._open:
            yield {"type": "content_block_stop", "index": len(self._blocks) - 1}

    def _delta(self, name: str, text: str) -> Json:
        return self._piece({"type": f"{name}_delta", name: text})

    def _piece(self, delta: Json) -> Json:
        return {"type": "content_block_delta", "index": len(self._blocks) - 1, "delta": delta}
