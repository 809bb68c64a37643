"""A Responses reply, read as chat chunks."""

from collections.abc import Iterator

from cotgate.protocols.as_chat import ReplyReader
from cotgate.protocols.chat.usage import write_usage
from cotgate.protocols.fields import count_in
from cotgate.protocols.responses.calls import INPUT_END, INPUT_START, escaped, tool_called
from cotgate.protocols.responses.items import (
    ARGUMENTS,
    CUSTOM_INPUT,
    ENDINGS,
    PART_OF_EVENTS,
    PARTS,
    as_detail,
    part_text,
    parts_of,
)
from cotgate.text.jsontext import Json, dumps, object_at, objects_in
from cotgate.text.tokens import Tokens

_WHOLE_TEXTS = ("text", "refusal", "arguments", "input")


class ResponsesReplyReader(ReplyReader):
    """Closing frames repeat the text. It is read from one only if no delta brought it."""

    def __init__(self) -> None:
        super().__init__()
        self._item_read = self._part_read = False

    def error_in(self, frame: Json) -> object:
        response = object_at(frame, "response") or frame
        failed = response.get("status") == "failed"
        return super().error_in(frame) or response.get("error") or (failed and "It failed.")

    def read(self, frame: Json) -> Json:
        kind, item = str(frame.get("type")), object_at(frame, "item")
        stem, _, step = kind.rpartition(".")
        if kind == "response.created":
            return self._begin(object_at(frame, "response"))
        if kind in ENDINGS:
            return self._end(object_at(frame, "response"))
        if kind == "response.output_item.added":
            self._item_read = self._part_read = False
            self.searched |= item.get("type") == "web_search_call"
            if tool := tool_called(item):
                start = INPUT_START if tool.kind == "custom" else ""
                return self._call(item.get("call_id"), tool.function_name, start)
        elif kind == "response.output_item.done":
            return self._close(item)
        elif kind.endswith("_part.done"):
            self._part_read = False
        elif stem in PART_OF_EVENTS or stem in (ARGUMENTS, CUSTOM_INPUT):
            whole = next(filter(None, map(frame.get, _WHOLE_TEXTS)), None)
            text = frame.get("delta") if step == "delta" else None if self._part_read else whole
            new_part, self._part_read = self._item_read and not self._part_read, step == "delta"
            if text and isinstance(text, str):
                self._item_read = True
                part = PART_OF_EVENTS.get(stem)
                text = f"\n\n{text}" if new_part and part == "summary_text" else text
                text = escaped(text) if stem == CUSTOM_INPUT else text
                return self._chunk(self._delta(part, text)) if part else self._arguments(text)
        return {}

    def frames_of(self, body: Json) -> Iterator[Json]:
        yield {"type": "response.created", "response": body | {"output": []}}
        for index, item in enumerate(objects_in(body.get("output"))):
            emptied: Json = {name: [] for name in ("content", "summary") if name in item}
            place = {"output_index": index, "item_id": item.get("id")}
            yield {"type": "response.output_item.added", "item": item | emptied} | place
            if item.get("type") == "function_call":
                yield {"type": f"{ARGUMENTS}.delta", "delta": item.get("arguments")} | place
            for part in parts_of(item):
                kind = PARTS[part["type"]]
                yield {"type": f"{kind.events}.delta", "delta": part_text(part)} | place
                yield {"type": f"{kind.frames}.done", "part": part} | place
            yield {"type": "response.output_item.done", "item": item} | place
        yield {"type": "response.completed", "response": body}

    def _delta(self, part: str, text: str) -> Json:
        if part in ("output_text", "refusal"):
            return {"content": text}
        detail = {"type": "reasoning.summary", "summary": text}
        detail = detail if part == "summary_text" else {"type": "reasoning.text", "text": text}
        return {"reasoning_content": text, "reasoning_details": [self._numbered(detail)]}

    def _close(self, item: Json) -> Json:
        unread = [] if self._item_read else parts_of(item)
        text = "".join(map(part_text, unread))
        delta = self._delta(unread[0]["type"], text) if text else {}
        if item.get("type") == "reasoning":
            self._in_reasoning_block = False
            own = self._numbered(as_detail(item), last=True)
            delta["reasoning_details"] = [*delta.get("reasoning_details", ()), own]
        elif tool := tool_called(item):
            return self._close_call(tool.kind, item)
        return self._chunk(delta) if delta else {}

    def _close_call(self, kind: str, item: Json) -> Json:
        if kind == "custom":
            unread = "" if self._item_read else str(item.get("input") or "")
            return self._arguments(escaped(unread) + INPUT_END)
        if kind == "tool_search":
            return self._arguments(dumps(item.get("arguments") or {}).decode())
        return {} if self._item_read else self._arguments(item.get("arguments"))

    def _end(self, response: Json) -> Json:
        self.done = True
        if usage := object_at(response, "usage"):
            details = object_at(usage, "input_tokens_details")
            tokens = Tokens(
                count_in(usage, "input_tokens"),
                count_in(usage, "output_tokens"),
                count_in(object_at(usage, "output_tokens_details"), "reasoning_tokens"),
                count_in(details, "cached_tokens"),
            )
            self.usage = write_usage(tokens, count_in(details, "cache_write_tokens"))
        if cause := object_at(response, "incomplete_details").get("reason"):
            return self._chunk({}, "content_filter" if cause == "content_filter" else "length")
        return self._chunk({}, "tool_calls" if self.calls else "stop")
