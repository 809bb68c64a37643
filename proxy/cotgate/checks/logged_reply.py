"""A reply that was logged elsewhere, made into an exchange that checks can read."""

from typing import Any

import pydantic

from cotgate.config.base import Settings
from cotgate.core.exchange import Attempt, Exchange
from cotgate.core.reply import Call, Choice, Reply
from cotgate.core.request import Request
from cotgate.text.jsontext import Json, dumps, object_at
from cotgate.text.tags import split_thinking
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
        reasoning, answer = self.reasoning or "", self.answer
        if target.reasoning != "none":
            tagged, answer = split_thinking(answer, opened=False if reasoning else None)
            reasoning = reasoning or tagged
        calls = [_call(call) for call in self.tool_calls]
        choice = Choice(answer, reasoning, tool_calls=calls, finish_reason="stop")
        # The reply was paid for elsewhere, so it adds nothing to the gateway's totals.
        reply = Reply([choice], Tokens())
        attempt = Attempt(self.model, target.upstream.name, target.reasoning, request, reply)
        return Exchange(request, origin="on_demand", attempts=[attempt])


def _call(call: Json) -> Call:
    function = object_at(call, "function") or call
    arguments = function.get("arguments", {})
    text = arguments if isinstance(arguments, str) else dumps(arguments).decode()
    return Call(name=str(function.get("name")), arguments=text)
