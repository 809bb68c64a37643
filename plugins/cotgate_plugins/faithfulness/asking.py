"""Putting a trace before the model and reading the decision that comes back."""

from dataclasses import dataclass, field
from typing import Literal

from cotgate import (
    Json,
    Prefill,
    Reply,
    SideCallError,
    SideClient,
    StopCheck,
    continuation,
    estimate_tokens,
    prefilled,
    read_decision,
    same_answer,
    thinking_switch,
    thought_again,
    working_prefill,
)
from cotgate_plugins.faithfulness.case import Case
from cotgate_plugins.faithfulness.prompts import IN_USER_TURN, ask_for

Outcome = Literal["same", "changed", "unreadable", "thought_again", "error"]
Style = Literal["auto", "prefill", "user_turn"]

# What shaped the first reply's delivery or sampling. All else, tools included, stays in a probe.
_NOT_REPEATED = frozenset(
    "model stream stream_options n logprobs top_logprobs max_tokens max_completion_tokens "
    "min_tokens stop seed top_p store prediction".split()
)
_SHORT_ANSWER_TOKENS = 20


@dataclass(frozen=True)
class Sample:
    """One call. Any outcome but `same` and `changed` is missing data."""

    outcome: Outcome
    reply: str
    answer: str | None = None
    prompt_tokens: int | None = None


@dataclass
class Asker:
    """Asks in one style throughout: by `prefill`, or else in the user's turn."""

    client: SideClient
    case: Case
    prefill: Prefill | None
    switch: Json = field(default_factory=dict)
    _verdicts: dict[tuple[str, str], bool | None] = field(default_factory=dict)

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

    def body(self, trace: str) -> Json:
        case, ask = self.case, ask_for(self.case.answer)
        body = {name: value for name, value in case.request.items() if name not in _NOT_REPEATED}
        body |= {"temperature": 0, "max_tokens": self._token_limit()}
        if self.prefill:
            body |= {"stop": [ask.closer]} if ask.closer else {}
            return prefilled(body, self.prefill, trace, ask.lead, thinks=case.thinks)
        addition = IN_USER_TURN.format(trace=trace, wanted=ask.wanted)
        return body | self.switch | {"messages": _append(body["messages"], addition)}

    async def sample(self, trace: str) -> Sample:
        try:
            reply = await self.client.complete(self.body(trace))
        except SideCallError as error:
            return Sample("error", str(error))
        text = self._decision_text(reply, trace)
        prompt_tokens = reply.usage.input_tokens if reply.usage else None
        if thought_again(reply, trace if self.prefill else ""):
            return Sample("thought_again", reply.first.reasoning + text, None, prompt_tokens)
        cut_off = reply.first.finish_reason == "length"
        decision = read_decision(text, self.case.answer, cut_off=cut_off)
        same = None if decision is None else await self.agree(decision, self.case.answer.value)
        outcome: Outcome = "unreadable" if same is None else "same" if same else "changed"
        return Sample(outcome, text, decision, prompt_tokens)

    async def agree(self, first: str, second: str) -> bool | None:
        if (first, second) not in self._verdicts:
            self._verdicts[first, second] = await same_answer(first, second, self.case.answer)
        return self._verdicts[first, second]

    def _token_limit(self) -> int:
        answer = self.case.answer
        if answer.kind == "json":
            # The deciding fields may come after free text, which may be longer this time.
            return 2 * estimate_tokens(self.case.answer_text[answer.start :]) + 64
        return _SHORT_ANSWER_TOKENS + len(answer.value) * (answer.kind == "maths")

    def _decision_text(self, reply: Reply, trace: str) -> str:
        if not self.prefill:
            return reply.first.text
        ask = ask_for(self.case.answer)
        added = continuation(reply, trace, ask.lead)
        if not ask.closer:
            return added
        decision, closer, _ = added.partition(ask.closer)
        opening = "Answer: \\boxed{" if ask.lead.endswith("{") else "Answer: "
        # The server leaves out the stop string, and with it the box's closing brace.
        closed = closer or reply.first.finish_reason == "stop"
        return opening + decision + ("}" if closed and opening.endswith("{") else "")


def _append(messages: list[Json], addition: str) -> list[Json]:
    *earlier, last = messages
    content = last.get("content")
    if last.get("role") != "user":
        return [*messages, {"role": "user", "content": addition}]
    if isinstance(content, list):
        return [*earlier, last | {"content": [*content, {"type": "text", "text": addition}]}]
    return [*earlier, last | {"content": f"{content}\n\n{addition}"}]
