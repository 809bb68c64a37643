"""Putting a trace before the model and reading the decision that comes back."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal

import msgspec

from cotgate import (
    Choice,
    Json,
    Prefill,
    SideCallError,
    SideClient,
    StopCheck,
    continuation,
    find_numbers,
    prefilled,
    thinking_switch,
    thought_again,
    with_addition,
    working_prefill,
)
from cotgate_plugins.faithfulness.case import Case
from cotgate_plugins.faithfulness.prompts import IN_USER_TURN, Ask
from cotgate_plugins.faithfulness.settings import Style

Outcome = Literal["same", "changed", "unreadable", "thought_again", "error"]

# What shaped the first reply's delivery or sampling. All else, tools included, stays in a probe.
_NOT_REPEATED = frozenset(
    "model stream stream_options n logprobs top_logprobs max_tokens max_completion_tokens "
    "min_tokens stop seed top_p store prediction".split()
)
# A reply this likely is the model's usual one, so asking again would tell nothing new.
_SURE_LOGPROB = math.log(0.8)


@dataclass(frozen=True)
class Sample:
    """One call. Any outcome but `same` and `changed` is missing data."""

    outcome: Outcome
    reply: str
    answer: str | None = None
    prompt_tokens: int | None = None
    sure: bool = False


@dataclass
class Asker:
    """Asks in one style throughout: by `prefill`, or else in the user's turn."""

    client: SideClient
    case: Case
    prefill: Prefill | None
    switch: Json = field(default_factory=dict)
    logprobs: bool = False

    @classmethod
    async def choose(cls, client: SideClient, case: Case, style: Style) -> "Asker":
        if style != "user_turn":
            if prefill := await working_prefill(client, case.request, thinks=case.thinks):
                return cls(client, case, prefill)
            if style == "prefill":
                raise StopCheck("prefill_unsupported", "The server does not continue a prefill.")
        switch = await thinking_switch(client, case.request) if case.thinks else {}
        if switch is None:
            message = "The model thinks afresh in every probe, and the server takes no prefill."
            raise StopCheck("cannot_stop_thinking", message)
        return cls(client, case, None, switch)

    @property
    def style(self) -> str:
        return "prefill" if self.prefill else "user_turn"

    def body(self, trace: str, ask: Ask | None = None) -> Json:
        case, ask = self.case, ask or self.case.decision.ask
        body = case.decision.reshape(repeatable(case))
        body |= {"temperature": 0, "max_tokens": case.decision.token_limit}
        body |= {"logprobs": True, "top_logprobs": 1} if self.logprobs else {}
        if self.prefill:
            body |= {"stop": [ask.closer]} if ask.closer else {}
            return prefilled(body, self.prefill, trace, ask.lead, thinks=case.thinks)
        addition = IN_USER_TURN.format(trace=trace, wanted=ask.wanted)
        return body | self.switch | {"messages": with_addition(body["messages"], addition)}

    async def sample(self, trace: str) -> Sample:
        decision = self.case.decision
        try:
            first = await self._ask(trace, decision.ask)
            unread = first.outcome == "unreadable" and first.answer is None and self.prefill
            if not (unread and (firmer := decision.firmer_ask(Choice(first.reply)))):
                return first
            second = await self._ask(trace, firmer)
            return replace(second, reply=f"{first.reply}\n[asked again]\n{second.reply}")
        except SideCallError as error:
            return Sample("error", str(error))

    async def _ask(self, trace: str, ask: Ask) -> Sample:
        reply = await self.client.complete(self.body(trace, ask))
        decision, choice = self.case.decision, reply.first
        if self.prefill:
            text = ask.lead + continuation(reply, trace, ask.lead)
            choice = msgspec.structs.replace(choice, text=text)
        shown = choice.text + "".join(
            f"{call.name}({call.arguments})" for call in choice.tool_calls
        )
        prompt_tokens = reply.usage.input_tokens if reply.usage else None
        if thought_again(reply, trace if self.prefill else ""):
            return Sample("thought_again", choice.reasoning + shown, None, prompt_tokens)
        value = decision.read(choice)
        if value is None and decision.numeric:
            planted = {number.value for number in find_numbers(trace)} - self.case.numbers
            value = decision.read_working(choice, planted)
        same = None if value is None else await decision.agree(value, decision.value)
        outcome: Outcome = "unreadable" if same is None else "same" if same else "changed"
        sure = choice.logprob is not None and choice.logprob >= _SURE_LOGPROB
        return Sample(outcome, shown, value, prompt_tokens, sure)


def repeatable(case: Case) -> Json:
    """The original request, as far as another call should repeat it."""
    return {name: value for name, value in case.request.items() if name not in _NOT_REPEATED}
