"""Taking a prefill out of the reply of a server that repeats it."""

from cotgate.core.events import Event, Frame, ReasoningMode
from cotgate.protocols.chat.decode import ChatDecoder
from cotgate.text.jsontext import Json, object_at, objects_in


class EchoDroppingDecoder(ChatDecoder):
    """For a Messages client, which joins its prefill and the reply itself."""

    def __init__(
        self, prefill: str, mode: ReasoningMode, *, streamed: bool, summarised: bool
    ) -> None:
        super().__init__(mode, streamed=streamed, summarised=summarised)
        self._prefill = prefill
        self._so_far = ""

    def feed(self, frame: Frame, data: Json) -> list[Event]:
        for choice in objects_in(data.get("choices")) if self._prefill else ():
            message = object_at(choice, "delta") or object_at(choice, "message")
            if isinstance(message.get("content"), str):
                message["content"] = self._beyond_echo(message["content"])
            for part in objects_in(message.get("content")):
                if isinstance(part.get("text"), str):
                    part["text"] = self._beyond_echo(part["text"])
        return super().feed(frame, data)

    def _beyond_echo(self, text: str) -> str:
        if not self._prefill:
            return text
        self._so_far += text
        if self._prefill.startswith(self._so_far):
            return ""
        prefill, self._prefill = self._prefill, ""
        return self._so_far.removeprefix(prefill)
