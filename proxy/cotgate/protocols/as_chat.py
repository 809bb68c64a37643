"""Another protocol's reply, read as chat chunks so that one decoder makes all events."""

from collections.abc import Iterator

from cotgate.text.jsontext import Json


class Reader:
    """One reply. `usage` is the latest figure, in chat's shape; `done` is set by its last frame."""

    def __init__(self) -> None:
        self.usage: Json = {}
        self.identity: Json = {}
        self.done = False
        self.calls = 0
        self._thoughts = 0
        self._thought_is_open = False

    def read(self, frame: Json) -> Json:
        """The chunk that says the same; empty if the frame only gives structure."""
        raise NotImplementedError

    def frames_of(self, body: Json) -> Iterator[Json]:
        """The stream that would have built a plain reply."""
        raise NotImplementedError

    def error_in(self, frame: Json) -> object:
        return frame.get("error") or (frame.get("type") == "error" and frame)

    def _begin(self, reply: Json) -> Json:
        self.identity = {name: reply[name] for name in ("id", "model") if name in reply}
        return self._chunk({"role": "assistant"})

    def _chunk(self, delta: Json, finish: str | None = None) -> Json:
        chunk: Json = {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}
        return chunk | {"usage": self.usage} if finish and self.usage else chunk

    def _call(self, call_id: object, name: object, arguments: object) -> Json:
        self.calls += 1
        function = {"name": name, "arguments": arguments}
        call = {"index": self.calls - 1, "id": call_id, "type": "function", "function": function}
        return self._chunk({"tool_calls": [call]})

    def _arguments(self, piece: object) -> Json:
        call = {"index": self.calls - 1, "function": {"arguments": piece}}
        return self._chunk({"tool_calls": [call]})

    def _numbered(self, piece: Json, *, last: bool = False) -> Json:
        """A piece of a reasoning block. The `openai` SDK joins a list's pieces by their index."""
        self._thoughts += not self._thought_is_open
        self._thought_is_open = not last
        return piece | {"index": self._thoughts - 1}

    def _note_usage(
        self,
        prompt: int,
        output: int,
        cached: int,
        reasoning: int,
        written: int,
        written_1h: int = 0,
    ) -> None:
        details: Json = {"cached_tokens": cached}
        if written:
            details["cache_write_tokens"] = written
        if written_1h:  # Under LiteLLM's name, since OpenAI has none.
            details["cache_creation_token_details"] = {"ephemeral_1h_input_tokens": written_1h}
        self.usage = {
            "prompt_tokens": prompt,
            "completion_tokens": output,
            "total_tokens": prompt + output,
            "prompt_tokens_details": details,
            "completion_tokens_details": {"reasoning_tokens": reasoning},
        }


def count_in(usage: Json, name: str) -> int:
    count = usage.get(name)
    return count if type(count) is int else 0
