"""Targets: the replies that a check samples more often than the rest."""

import re
from collections.abc import Callable, Iterator

import pydantic
from pydantic import Field

from cotgate.config.base import Names, Settings
from cotgate.core.exchange import Exchange
from cotgate.core.reply import Choice
from cotgate.core.tool_names import portable_name
from cotgate.text.comparison.texts import TextComparer
from cotgate.text.jsontext import loads_object
from cotgate.text.labels import named_labels
from cotgate.text.numbers import find_numbers
from cotgate.text.patterns import Regex, pattern_occurs
from cotgate.text.question import Question

_LONGEST_VALUE = 80
# A server with no parser for the model's tool calls leaves them in the text.
_CALL_IN_TEXT = re.compile(r'<tool_call>\s*\{\s*"name"\s*:\s*"([^"]+)"')


class SampleTarget(Settings):
    """Replies that meet all of these conditions are checked at the rate `sample`."""

    key: Names = []
    tool: Names = []
    decision: Names = []
    pattern: Regex | None = None
    prompt: Regex | None = None
    sample: float = Field(1, gt=0, le=1)

    @pydantic.model_validator(mode="after")
    def _has_a_condition(self) -> "SampleTarget":
        if not (self.key or self.tool or self.decision or self.pattern or self.prompt):
            raise ValueError("needs one of: key, tool, decision, pattern, prompt")
        return self

    def fits_request(self, exchange: Exchange) -> bool:
        if self.key and exchange.key not in self.key:
            return False
        prompt = self.prompt
        return not prompt or any(pattern_occurs(prompt, m.text) for m in exchange.request.messages)

    def fits_reply(self, choice: Choice, decision: Callable[[], str]) -> bool:
        if self.tool:
            called = [call.name for call in choice.tool_calls] + _CALL_IN_TEXT.findall(choice.text)
            # A tool in a namespace is called as namespace__name, and either name finds it.
            wanted = (*self.tool, *map(portable_name, self.tool))
            endings = tuple(f"__{name}" for name in wanted)
            if not any(f"__{name}".endswith(endings) for name in called):
                return False
        if self.pattern and not any(pattern_occurs(self.pattern, t) for t in _texts_in(choice)):
            return False
        return not self.decision or any(_is_decided(each, decision()) for each in self.decision)


def _texts_in(choice: Choice) -> Iterator[str]:
    """Arguments are also read without JSON's escapes, as the tool will get a patch or a script."""
    yield choice.text
    for call in choice.tool_calls:
        yield call.arguments
        unread: list[object] = [loads_object(call.arguments)]
        while unread:
            if isinstance(value := unread.pop(), str):
                yield value
            elif isinstance(value, dict | list):
                unread += value.values() if isinstance(value, dict) else value


def _is_decided(wanted: str, decision: str) -> bool:
    """Whether it is the same as `wanted`, or has its words. 7 is not among those of -7."""
    short = len(decision) <= _LONGEST_VALUE
    same = TextComparer(Question(reply=decision)).same_text(wanted, decision) if short else None
    alone = same is False and len(find_numbers(wanted)) == len(find_numbers(decision)) == 1
    if same or (alone and not decision.endswith(("}", ")"))):
        return bool(same)
    return bool(named_labels(decision, [wanted], affirmed=False))
