"""The model whose decision is explained."""

import json
import math
import re
from dataclasses import dataclass, field
from typing import Any, Protocol

from cotgate import (
    Choice,
    Json,
    Request,
    SideCallError,
    SideClient,
    deciding_fields,
    find_answer,
    gives_logprobs,
    json_in,
    leaves,
    normalise,
    token_logprobs,
)
from cotgate_plugins.counterfactual.subject import Subject

_NOT_REPEATED = frozenset("model stream stream_options n logprobs top_logprobs seed store".split())
_CONFIDENCE_SAMPLES = 3
_SHORT_ANSWER_WORDS = 4
_CONFIDENCE = re.compile("confiden|certainty", re.IGNORECASE)
_NO_ANSWER = re.compile(r"\b(?:don['’]t know|not sure|unsure|unclear|can['’]t|cannot)\b", re.I)


class Explained(Protocol):
    """`probes` keeps each text that was put to it, with the decision."""

    labels: list[str]
    probes: list[Json]

    async def decide(self, text: str) -> str | None:
        """None if the reply has no readable decision."""

    async def confidence(self, text: str, label: str, *, cheaply: bool = False) -> float:
        """The chance of `label`. `cheaply` holds it to one call."""


def labels_in(request: Request) -> list[str]:
    """The first enum of two or more strings in the request's JSON schema, but a confidence."""
    pending: list[Any] = [request.body.get("response_format")]
    for node in pending:
        options = node.get("enum") if isinstance(node, dict) else None
        if isinstance(options, list) and len(options) > 1 and all(type(o) is str for o in options):
            return options
        if isinstance(node, dict):
            pending += [child for name, child in node.items() if not _CONFIDENCE.search(name)]
        elif isinstance(node, list):
            pending += node
    return []


def decision_in(choice: Choice, question: str, labels: list[str]) -> str | None:
    if choice.finish_reason in ("length", "content_filter"):
        return None
    calls = [{"tool": c.name, "with": json_in(c.arguments)} for c in choice.tool_calls]
    value = calls or json_in(choice.text)
    if value is not None and labels:
        values = {normalise(str(leaf)) for _, leaf in leaves(value)}
        named = [label for label in labels if normalise(label) in values]
        return named[0] if len(named) == 1 else None
    if value is not None:
        return json.dumps(deciding_fields(value), sort_keys=True, ensure_ascii=False)
    answer = find_answer(choice.text, question, labels)
    if answer is None:
        short = 0 < len(choice.text.split()) <= _SHORT_ANSWER_WORDS and not labels
        short &= not _NO_ANSWER.search(choice.text)
        return normalise(choice.text) or None if short else None
    if answer.kind == "maths":
        return None  # Two spellings of one formula would pass for a flip.
    return normalise(answer.value) if answer.kind == "label" and not labels else answer.value


@dataclass
class ChatModel:
    """Asked with the app's own request. `steady` sets temperature 0, where that is allowed."""

    client: SideClient
    request: Request
    subject: Subject
    labels: list[str]
    steady: bool = True
    probes: list[Json] = field(default_factory=list)
    last: Choice = field(default_factory=lambda: Choice(""))

    async def decide(self, text: str) -> str | None:
        try:
            decision, _ = await self._ask(text, {"temperature": 0} if self.steady else {})
        except SideCallError as error:
            if error.rejected and self.probes:
                return None  # Such as a content filter that dislikes one edit.
            if not (error.rejected and self.steady):
                raise
            self.steady = False  # Models that always think tend to refuse a temperature.
            return await self.decide(text)
        return decision

    async def confidence(self, text: str, label: str, *, cheaply: bool = False) -> float:
        steady = {"temperature": 0} if self.steady else {}
        if self.labels and await gives_logprobs(self.client, self.request.body):
            decision, raw = await self._ask(text, steady | {"logprobs": True, "top_logprobs": 10})
            chance = _chance_of(label, decision, self.labels, token_logprobs(raw))
            return float(decision == label) if chance is None else chance
        if cheaply:
            return float(await self.decide(text) == label)
        warm = {"temperature": 1} if self.steady else {}
        drawn = [(await self._ask(text, warm))[0] for _ in range(_CONFIDENCE_SAMPLES)]
        return drawn.count(label) / len(drawn)

    async def _ask(self, text: str, fields: Json) -> tuple[str | None, Json]:
        body = {name: v for name, v in self.request.body.items() if name not in _NOT_REPEATED}
        body |= fields | {"messages": self.subject.conversation(text)}
        reply, raw = await self.client.complete_in_full(body)
        self.last = reply.first
        decision = decision_in(reply.first, self.subject.message_text(text), self.labels)
        self.probes.append({"text": text, "reply": reply.first.text, "decision": decision})
        return decision, raw


def _chance_of(
    label: str, decision: str | None, labels: list[str], tokens: list[Json]
) -> float | None:
    """At the last token that begins the decision, among the alternatives that begin a label."""

    def begun(token: Any) -> str | None:
        start = normalise(str(token.get("token"))) if isinstance(token, dict) else ""
        whole = [each for each in labels if normalise(each) == start]
        fitting = whole or [x for x in labels if len(start) > 2 and normalise(x).startswith(start)]
        return fitting[0] if len(fitting) == 1 else None

    for token in (token for token in reversed(tokens) if decision and begun(token) == decision):
        chances = dict.fromkeys(labels, 0.0)
        for other in token.get("top_logprobs") or ():
            if (named := begun(other)) and type(other.get("logprob")) in (int, float):
                chances[named] += math.exp(min(0.0, other["logprob"]))
        return chances[label] / total if (total := sum(chances.values())) else None
    return None
