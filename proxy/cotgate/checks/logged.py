"""A reply that was logged elsewhere, made into an exchange that checks can read."""

from typing import Any

import pydantic

from cotgate.pipeline.exchange import Attempt, Exchange
from cotgate.pipeline.reply import Call, Choice, Reply
from cotgate.pipeline.request import Request
from cotgate.pipeline.stages import Settings
from cotgate.text.jsontext import Json, dumps, object_at
from cotgate.text.tags import TagScanner, split_at_bare_close
from cotgate.text.tokens import Tokens
from cotgate.upstreams.routing import Target


class LoggedReply(Settings):
    """`request` has the original request's other fields, such as `tools` or `response_format`."""

    model: str
    messages: list[Json] = pydantic.Field(min_length=1)
    reasoning: str | None = None
    answer: str = ""
    tool_calls: list[Json] = []
    request: Json = {}

    @pydantic.field_validator("answer", mode="before")
    @classmethod
    def _as_text(cls, answer: Any) -> Any:
        return (
            answer if isinstance(answer, str) else "" if answer is None else dumps(answer).decode()
        )

    @property
    def has_reply(self) -> bool:
        return bool(self.answer.strip() or self.tool_calls)

    def exchange(self, target: Target) -> Exchange:
        request = Request(self.request | {"model": self.model, "messages": self.messages})
        reasoning, answer = (self.reasoning, self.answer) if self.reasoning else _split(self.answer)
        calls = [_call(call) for call in self.tool_calls]
        choice = Choice(answer, reasoning, tool_calls=calls, finish_reason="stop")
        # The reply was paid for elsewhere, so it adds nothing to the gateway's totals.
        reply = Reply([choice], Tokens())
        attempt = Attempt(self.model, target.upstream.name, target.reasoning, request, reply)
        return Exchange(request, origin="on_demand", attempts=[attempt])


def _split(text: str) -> tuple[str, str]:
    scanner = TagScanner()
    segments = scanner.feed(text) + scanner.flush()
    if not any(kind == "tag" for kind, _ in segments):
        return split_at_bare_close(text) or ("", text)
    reasoning = "".join(piece for kind, piece in segments if kind == "reasoning")
    return reasoning, "".join(piece for kind, piece in segments if kind == "text")


def _call(call: Json) -> Call:
    function = object_at(call, "function") or call
    arguments = function.get("arguments", {})
    text = arguments if isinstance(arguments, str) else dumps(arguments).decode()
    return Call(name=str(function.get("name")), arguments=text)
