"""A Messages reply, read as chat chunks."""

from collections.abc import Iterator

from cotgate.protocols.as_chat import ReplyReader
from cotgate.protocols.chat.usage import write_usage
from cotgate.protocols.fields import count_in
from cotgate.text.jsontext import Json, dumps, object_at, objects_in
from cotgate.text.tokens import Tokens

_FINISH_REASONS = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "tool_use": "tool_calls",
    "refusal": "content_filter",
}
_EMPTY: dict[str, Json] = {
    "text": {"text": ""},
    "thinking": {"thinking": "", "signature": ""},
    "tool_use": {"input": {}},
}


class MessagesReplyReader(ReplyReader):
    def __init__(self) -> None:
        super().__init__()
        self._counts: Json = {}
        self._in_call = False
        self._unsent_input: str | None = None

    def read(self, frame: Json) -> Json:
        match frame.get("type"):
            case "message_start":
                self._count(object_at(object_at(frame, "message"), "usage"))
                return self._begin(object_at(frame, "message"))
            case "content_block_start":
                return self._start(object_at(frame, "content_block"))
            case "content_block_delta":
                return self._piece(object_at(frame, "delta"))
            case "content_block_stop" if self._unsent_input:
                arguments, self._unsent_input = self._unsent_input, None
                return self._arguments(arguments)
            case "message_delta":
                self._count(object_at(frame, "usage"))
                if reason := object_at(frame, "delta").get("stop_reason"):
                    return self._chunk({}, _FINISH_REASONS.get(str(reason), "stop"))
            case "message_stop":
                self.done = True
        return {}

    def frames_of(self, body: Json) -> Iterator[Json]:
        yield {"type": "message_start", "message": body | {"content": []}}
        for index, block in enumerate(objects_in(body.get("content"))):
            start = block | _EMPTY.get(str(block.get("type")), {})
            yield {"type": "content_block_start", "index": index, "content_block": start}
            for delta in _deltas(block):
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        ending = {name: body.get(name) for name in ("stop_reason", "stop_sequence")}
        yield {"type": "message_delta", "delta": ending, "usage": body.get("usage")}
        yield {"type": "message_stop"}

    def _start(self, block: Json) -> Json:
        self._in_reasoning_block = False
        self._in_call = block.get("type") == "tool_use"
        self._unsent_input = dumps(block.get("input") or {}).decode() if self._in_call else None
        if self._in_call:
            return self._call(block.get("id"), block.get("name"), "")
        if block.get("type") == "redacted_thinking":
            return self._chunk({"thinking_blocks": [self._numbered(block)]})
        return self._piece(block) if block.get("type") in _EMPTY else {}

    def _piece(self, delta: Json) -> Json:
        if text := delta.get("text"):
            return self._chunk({"content": text})
        if delta.get("thinking") or delta.get("signature"):
            text = delta.get("thinking") or ""
            signed = {"signature": delta["signature"]} if delta.get("signature") else {}
            block = self._numbered({"type": "thinking", "thinking": text} | signed)
            return self._chunk({"reasoning_content": text, "thinking_blocks": [block]})
        if self._in_call and delta.get("partial_json"):
            self._unsent_input = None
            return self._arguments(delta["partial_json"])
        return {}

    def _count(self, usage: Json) -> None:
        """Counts are running totals, and a later frame gives only those that changed."""
        self._counts |= {name: count for name, count in usage.items() if count is not None}
        if counts := self._counts:
            # The totals leave out a compaction, which is paid for all the same: BetaUsage in
            # Anthropic's SDK.
            steps = [
                i for i in objects_in(counts.get("iterations")) if i.get("type") == "compaction"
            ]

            def total(name: str, within: str = "") -> int:
                every = (object_at(each, within) if within else each for each in (counts, *steps))
                return sum(count_in(each, name) for each in every)

            cached, written = total("cache_read_input_tokens"), total("cache_creation_input_tokens")
            written_1h = total("ephemeral_1h_input_tokens", "cache_creation")
            prompt, output = total("input_tokens") + cached + written, total("output_tokens")
            thinking = total("thinking_tokens", "output_tokens_details")
            self.usage = write_usage(Tokens(prompt, output, thinking, cached), written, written_1h)


def _deltas(block: Json) -> Iterator[Json]:
    if block.get("type") == "tool_use":
        arguments = dumps(block.get("input") or {}).decode()
        yield {"type": "input_json_delta", "partial_json": arguments}
    else:
        for name in _EMPTY.get(str(block.get("type")), ()):
            if block.get(name):
                yield {"type": f"{name}_delta", name: block[name]}
