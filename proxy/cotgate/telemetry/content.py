"""The text of an exchange in the GenAI conventions' form, for those who ask for it."""

import os
from typing import NamedTuple

from cotgate.core.exchange import Exchange
from cotgate.core.reply import Choice
from cotgate.core.screening import Screens
from cotgate.errors import ConfigError
from cotgate.telemetry import names
from cotgate.text.jsontext import Json, dumps

_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_LONGEST = 100_000


class Capture(NamedTuple):
    on_spans: bool = False
    in_events: bool = False


_CAPTURES = {
    "NO_CONTENT": Capture(),
    "SPAN_ONLY": Capture(on_spans=True),
    "EVENT_ONLY": Capture(in_events=True),
    "SPAN_AND_EVENT": Capture(on_spans=True, in_events=True),
    # Other libraries read the same variable as a boolean.
    "FALSE": Capture(),
    "TRUE": Capture(on_spans=True),
}


def capture_from_environment() -> Capture:
    given = os.environ.get(_VARIABLE) or "NO_CONTENT"
    if given.upper() not in _CAPTURES:
        raise ConfigError(
            f'{_VARIABLE} is "{given}"; use NO_CONTENT, SPAN_ONLY, EVENT_ONLY or SPAN_AND_EVENT.'
        )
    return _CAPTURES[given.upper()]


def content_of(exchange: Exchange, screens: Screens) -> dict[str, str]:
    """What the client sent and got, under the policy's rules."""

    def part(kind: str, text: str) -> Json:
        return {"type": kind, "content": screens.scrub(text)[:_LONGEST]}

    def written(choice: Choice) -> Json:
        texts = (("reasoning", choice.reasoning), ("text", choice.text))
        calls = [
            screens.scrub(
                {"type": "tool_call", "id": c.id, "name": c.name, "arguments": c.arguments}
            )
            for c in choice.tool_calls
        ]
        parts = [part(kind, text) for kind, text in texts if text] + calls
        return {"role": "assistant", "parts": parts, "finish_reason": choice.finish_reason}

    asked = [{"role": m.role, "parts": [part("text", m.text)]} for m in exchange.request.messages]
    answered = list(map(written, exchange.reply.choices))
    return {
        names.INPUT_MESSAGES: dumps(asked).decode(),
        names.OUTPUT_MESSAGES: dumps(answered).decode(),
    }
