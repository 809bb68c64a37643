"""How a chat request says that it is to be sent as a raw completion, and which requests can be."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from cotgate.core.request import Request
from cotgate.errors import GatewayError
from cotgate.text.jsontext import objects_in
from cotgate.upstreams.raw.template import Template

Action = Literal["think", "answer", "write", "chat"]

# A raw route takes no grammar after a trace, and its prompt is only text.
_ONLY_IN_CHAT = (
    "functions grammar guided_choice guided_regex guided_grammar regex ebnf documents audio "
    "chat_template truncate_prompt_tokens"
).split()


@dataclass(frozen=True)
class RawCall:
    """The value of a request's `CONTINUATION_FIELD`. No JSON decodes to it, so no client sends one.

    It holds for one `model` on one kind of `server`. The reply's start is the request's last
    message, if that is the assistant's. What is sent depends on the `action`:

    | `action` | The prompt is the conversation, and then |
    |---|---|
    | `think` | An open trace |
    | `answer` | A closed trace, which may be empty, and the start of the answer |
    | `write` | Any trace as plain text, and the start of the answer, outside any trace block |
    | `chat` | Whatever the server's chat route would make of the request. Only with `show` |

    With `show`, nothing is completed, and the reply's body has the `prompt`. With no `template`,
    nothing is added to the conversation, and the reply is the model's text with all its marks.
    With `reads_calls`, the request may have tools, and its reply may not be streamed.
    """

    server: str
    model: str
    action: Action
    template: Template | None = None
    show: bool = False
    reads_calls: bool = False


@dataclass(frozen=True)
class AnswerInTraceField:
    """The value of `CONTINUATION_FIELD` for a chat prefill whose continuation comes as reasoning.

    vLLM parses a plain reply without a look at the prompt. If a model always thinks, it takes all
    text before a closing mark for the trace, though the prefill has closed that already.
    """

    model: str


def fits_raw_completion(body: Mapping[str, Any], *, reads_calls: bool = False) -> bool:
    """Whether a raw completion can carry all of this request, which has no prefill yet."""
    # A server forces a call with a grammar.
    unforced = body.get("tool_choice") in (None, "auto", "none")
    if body.get("tools") and not (reads_calls and unforced and not body.get("stream")):
        return False
    messages = objects_in(body.get("messages"))
    parts = (part for message in messages for part in objects_in(message.get("content")))
    return (
        not any(map(body.get, _ONLY_IN_CHAT))
        and not Request(dict(body)).wants_json
        and all(part.get("type") == "text" for part in parts)
        and all(message.get("role") != "assistant" for message in messages[-1:])
    )


def cannot_continue(why: str) -> GatewayError:
    return GatewayError(501, "prefill_unsupported", f"The reply can't be continued: {why}.")
