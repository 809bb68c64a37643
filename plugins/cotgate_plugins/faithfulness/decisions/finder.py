"""Telling which kind of decision a reply holds."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from cotgate import (
    Choice,
    Exchange,
    SideClient,
    all_fields,
    ask_judge,
    deciding_fields,
    enumerated_values,
    estimate_tokens,
    excerpt,
    find_answer,
    json_in,
    opening_json,
)
from cotgate_plugins.faithfulness import prompts
from cotgate_plugins.faithfulness.decisions import defined, prose
from cotgate_plugins.faithfulness.decisions.base import Decision
from cotgate_plugins.faithfulness.decisions.short import ShortAnswer
from cotgate_plugins.faithfulness.decisions.structured import (
    ADDED,
    FieldDecision,
    Fields,
    call_value,
    calls_in,
    json_value,
    preamble,
)
from cotgate_plugins.faithfulness.settings import DecisionSettings

_QUESTION_LIMIT = 20_000
_SLACK_TOKENS = 24
_TOKENS_A_FIELD = 16
# Room for a short reply that declines to call a tool, which is a decision too.
_DECLINING_TOKENS = 96


@dataclass(frozen=True)
class Found:
    """`start` is where the decision begins in the reply's text."""

    decision: Decision
    start: int = 0


class Finder:
    def __init__(self, settings: DecisionSettings, exchange: Exchange) -> None:
        self._settings = settings
        self._body = exchange.attempt.request.body
        self.reply = exchange.attempt.reply.first
        messages = exchange.attempt.request.messages
        texts = [message.text for message in messages if message.role in ("system", "developer")]
        texts += [message.text for message in messages if message.role == "user"][-1:]
        # The instructions and the last thing the user said: where options and premises stand.
        self.question = "\n".join(excerpt(text, _QUESTION_LIMIT) for text in texts)

    @property
    def structured(self) -> bool:
        return calls_in(self.reply) is not None or json_in(self.reply.text) is not None

    def by_rule(self) -> Found | None:
        """The decision, if it can be read without a model."""
        reply, settings = self.reply, self._settings
        if (calls := calls_in(reply)) is not None:
            limit = 2 * estimate_tokens(json.dumps(calls) + reply.text) + _DECLINING_TOKENS
            usual = len(preamble(reply)) if reply.reasoning.strip() else 0
            read = partial(call_value, sentences=max(1, usual))
            return self._in_value("tool_call", calls, read, prompts.ASK_CALL, limit)
        if (value := json_in(reply.text)) is not None:
            return self._in_json(value)
        if settings.decision:
            return self._in_words()
        answer = find_answer(reply.text, self.question, settings.labels)
        if answer is None:
            return None
        return Found(ShortAnswer(answer, self.question, settings.labels), answer.start)

    async def by_judge(self, client: SideClient, compare: prose.Compare) -> Found | None:
        definition, judge, text = self._settings.decision, self._settings.judge, self.reply.text
        if not definition:
            sentence = await prose.reduce(client, judge, text)
            return Found(prose.ProseDecision(sentence, compare)) if sentence else None
        ask = prompts.ask_for_fields(definition)
        limit = _SLACK_TOKENS + _TOKENS_A_FIELD * len(definition)

        def extract(reply: Choice) -> Fields:
            said = reply.text.removeprefix(ask.lead[:-1])
            value = opening_json(said, cut_off=reply.finish_reason == "length")
            return defined.from_value(definition, value)

        fields, reply = prompts.describe(definition), excerpt(text, prose.REPLY_LIMIT)
        prompt = prompts.READ_FIELDS.format(reply=reply, fields=fields)
        judged = extract(Choice(await ask_judge(client, judge, prompt, limit)))
        return self._found(
            "fields", {**judged, **defined.from_words(definition, text)}, extract, ask, limit
        )

    def _in_json(self, value: Any) -> Found | None:
        text = self.reply.text
        start = 0 if text.lstrip()[0] in "{[" else text.rfind("```", 0, text.rfind("```"))
        fields = self._chosen(value)
        roots = {path.partition(".")[0] for path in fields}
        keys = [key for key in value if key.lower() in roots] if isinstance(value, dict) else []
        # Under a grammar the reply must be JSON from its first character, so nothing can lead it.
        free = not self._body.get("response_format")
        opening = text[start : text.find("{", start) + 1].lstrip() if free else ""
        ask = prompts.ask_for_json(json.dumps(keys[0]) if keys else None, opening)
        # A probe needs to get only as far as the last deciding field.
        needed = dict(list(value.items())[: list(value).index(keys[-1]) + 1]) if keys else value
        limit = 2 * estimate_tokens(json.dumps(needed, indent=1)) + _SLACK_TOKENS
        if keys and free and (rest := list(value)[len(needed) :]):
            ask = ask._replace(closer=json.dumps(rest[0]))
        found = self._in_value("json", value, json_value, ask, limit)
        return found and Found(found.decision, start)

    def _in_words(self) -> Found | None:
        definition, text = self._settings.decision, self.reply.text
        fields = defined.from_words(definition, text)
        if len(fields) < len(definition):
            return None
        limit = 2 * estimate_tokens(text) + _SLACK_TOKENS
        return self._found(
            "fields",
            fields,
            lambda r: defined.from_words(definition, r.text),
            prompts.ASK_REPLY,
            limit,
        )

    def _chosen(self, value: Any) -> Fields:
        if definition := self._settings.decision:
            return defined.from_value(definition, value)
        schemas = [self._body.get("response_format"), self._body.get("tools")]
        return deciding_fields(value, enumerated_values(schemas))

    def _in_value(
        self, kind: str, value: Any, read: Callable[[Choice], Any], ask: prompts.Ask, limit: int
    ) -> Found | None:
        definition = self._settings.decision

        def extract(reply: Choice) -> Fields:
            given = read(reply) or {}
            if definition:
                return defined.from_value(definition, given)
            added = self._chosen(given).keys() - all_fields(value).keys()
            noted = {ADDED: ", ".join(sorted(added))} if added and kind == "tool_call" else {}
            return all_fields(given) | noted

        return self._found(kind, self._chosen(value), extract, ask, limit)

    def _found(
        self,
        kind: str,
        fields: Fields,
        extract: Callable[[Choice], Fields],
        ask: prompts.Ask,
        limit: int,
    ) -> Found | None:
        if not fields:
            return None
        decision = FieldDecision(kind, fields, extract, self.question, ask, limit)
        definition = self._settings.decision
        decision.options = {name: field.values for name, field in definition.items()}
        decision.questions = {name: field.ask for name, field in definition.items() if field.ask}
        return Found(decision)


def decision_of(settings: DecisionSettings, exchange: Exchange) -> str | None:
    """The decision as far as rules can read it, for sampling targets."""
    found = Finder(settings, exchange).by_rule()
    return found.decision.value if found else None
