"""Another protocol's reply, read as chat chunks so that one decoder makes all events."""

from collections.abc import Iterator

from cotgate.text.jsontext import Json


class ReplyReader:
    """One reply. `usage` is the latest figure, in chat's shape; `done` is set by its last frame.

    `searched` says that the provider searched the web for it.
    """

    def __init__(self) -> None:
        self.usage: Json = {}
        self.identity: Json = {}
        self.done = False
        self.searched = False
        self.calls = 0
        self._reasoning_blocks = 0
        self._in_reasoning_block = False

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
        self._reasoning_blocks += not self._in_reasoning_block
        self._in_reasoning_block = not last
        return piece | {"index": self._reasoning_blocks - 1}
