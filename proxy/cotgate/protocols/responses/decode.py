"""A Responses reply, read as chat chunks."""

from collections.abc import Iterator

from cotgate.protocols.as_chat import Reader, count_in
from cotgate.protocols.responses.items import (
    ARGUMENTS,
    ENDINGS,
    PART_OF_EVENTS,
    PARTS,
    as_detail,
    part_text,
    parts_of,
)
from cotgate.text.jsontext import Json, object_at, objects_in


class ResponsesReader(Reader):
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
            if item.get("type") == "function_call":
                return self._call(item.get("call_id"), item.get("name"), "")
        elif kind == "response.output_item.done":
            return self._close(item)
        elif kind.endswith("_part.done"):
            self._part_read = False
        elif stem in PART_OF_EVENTS or stem == ARGUMENTS:
            whole = frame.get("text") or frame.get("refusal") or frame.get("arguments")
            text = frame.get("delta") if step == "delta" else None if self._part_read else whole
            new_part, self._part_read = self._item_read and not self._part_read, step == "delta"
            if text and isinstance(text, str):
                self._item_read = True
                part = PART_OF_EVENTS.get(stem)
                text = f"\n\n{text}" if new_part and part == "summary_text" else text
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
            self._thought_is_open = False
            own = self._numbered(as_detail(item), last=True)
            delta["reasoning_details"] = [*delta.get("reasoning_details", ()), own]
        elif item.get("type") == "function_call" and not self._item_read:
            return self._arguments(item.get("arguments"))
        return self._chunk(delta) if delta else {}

    def _end(self, response: Json) -> Json:
        self.done = True
        if usage := object_at(response, "usage"):
            self._note_usage(
                count_in(usage, "input_tokens"),
                count_in(usage, "output_tokens"),
                count_in(object_at(usage, "input_tokens_details"), "cached_tokens"),
                count_in(object_at(usage, "output_tokens_details"), "reasoning_tokens"),
                count_in(object_at(usage, "input_tokens_details"), "cache_write_tokens"),
            )
        if cause := object_at(response, "incomplete_details").get("reason"):
            return self._chunk({}, "content_filter" if cause == "content_filter" else "length")
        return self._chunk({}, "tool_calls" if self.calls else "stop")
