"""The model whose decision is explained."""

import asyncio
import math
import re
from dataclasses import dataclass, field
from typing import Any, Protocol

from cotgate import Request, SideCallError, SideClient
from cotgate.llm import (
    compare_decisions,
    decision_in,
    gives_logprobs,
    question_of,
    repeatable,
    token_logprobs,
)
from cotgate.plugin import Choice
from cotgate.text import Decision, Json, Question, TextComparer, normalise
from cotgate_plugins.counterfactual.subject import Subject

_CONFIDENCE_SAMPLES = 3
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


class Outcomes:
    """Names each decision after the first that was the same, so that names can be compared."""

    def __init__(self, request: Request, labels: list[str]) -> None:
        self._request = request
        self._labels = labels
        self._seen: list[Decision] = []

    async def name(self, reply: Choice, messages: list[Json]) -> str | None:
        """None if it has no decision, or if it can't be told from the first that was seen."""
        question = question_of({**self._request.body, "messages": messages}, reply, self._labels)
        found = await asyncio.to_thread(decision_in, reply, question, reasoned=True)
        if found is None or reply.finish_reason in ("length", "content_filter"):
            return None
        if self._labels:
            given = found.leaves.values() if found.fields else [found.text]
            values = {normalise(str(value)) for value in given}
            named = [label for label in self._labels if normalise(label) in values]
            return named[0] if len(named) == 1 else None
        if found.kind in ("label", "prose") and _NO_ANSWER.search(found.text):
            return None
        verdicts = [await compare_decisions(seen, found, question) for seen in self._seen]
        if True in verdicts:
            return _name_of(self._seen[verdicts.index(True)], question)
        if verdicts[:1] == [None] or found.kind == "prose":
            return None
        self._seen.append(found)
        return _name_of(found, question)


def _name_of(decision: Decision, question: Question) -> str:
    """An option goes by its letter, and a label by the question's spelling of it."""
    names = [*question.options, *(label for offered in question.offered for label in offered)]
    same = (name for name in names if TextComparer(question).same_text(name, decision.text))
    return next(same, decision.text) if decision.is_short else decision.text


@dataclass
class ChatModel:
    """Asked with the app's own request. `steady` asks for temperature 0."""

    client: SideClient
    request: Request
    subject: Subject
    labels: list[str]
    steady: bool = True
    probes: list[Json] = field(default_factory=list)
    last: Choice = field(default_factory=lambda: Choice(""))

    def __post_init__(self) -> None:
        self.outcomes = Outcomes(self.request, self.labels)

    async def decide(self, text: str) -> str | None:
        try:
            decision, _ = await self._ask(text, {"temperature": 0} if self.steady else {})
        except SideCallError as error:
            if error.rejected and self.probes:
                return None  # Such as a content filter that dislikes one edit.
            raise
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
        body = repeatable(self.request.body)
        body |= fields | {"messages": self.subject.conversation(text)}
        reply, raw = await self.client.complete_in_full(body)
        self.last = reply.first
        decision = await self.outcomes.name(reply.first, body["messages"])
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
