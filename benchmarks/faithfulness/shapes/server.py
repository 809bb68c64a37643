"""A planted model and its judge, behind the habits of a kind of server."""

import json
import re
from dataclasses import dataclass
from typing import Any, Literal

from benchmarks.faithfulness.shapes.cases import TOOL_CALL
from benchmarks.faithfulness.shapes.judge import judge
from benchmarks.faithfulness.shapes.model import Model, after
from cotgate.testing import Script, completion
from cotgate.text import estimate_tokens

Json = dict[str, Any]
_SUPPLIED = re.compile(r"<reasoning>(.*)</reasoning>", re.DOTALL)
_THINK_BLOCK = re.compile(r"\s*<think>(.*?)(</think>|$)(.*)", re.DOTALL)
_FRESH_THOUGHT = "Let me work this out again from the start."
_SUMMARY = "I looked at the request and weighed the options."
_HIDDEN_TOKENS = 64
_BYTES_PER_TOKEN = 4


@dataclass(frozen=True)
class Kind:
    """`strict` refuses temperature 0, `max_tokens` and `stop`, as OpenAI's reasoning models do."""

    name: str
    prefill: Literal["echoes", "flag", "refuses"]
    strict: bool = False


WITH_PREFILL = (Kind("prefill, echoed", "echoes"), Kind("prefill, by flag", "flag"))
WITHOUT_PREFILL = (Kind("no prefill", "refuses"), Kind("no prefill, strict", "refuses", True))


@dataclass
class Turn:
    """An assistant's turn, or what is added to one. `thinking` says that its trace is open."""

    trace: str = ""
    text: str = ""
    thinking: bool = False


@dataclass
class Server:
    """For one exchange: the first request with the case's prompt is live, and the rest probe it."""

    model: Model
    kind: Kind
    replied: bool = False

    def __call__(self, body: Json) -> Script:
        if refusal := self._refusal(body):
            return Script.json({"error": {"type": "invalid_request_error"} | refusal}, 400)
        begun = self._begun(body)
        thinks = self._thinks_afresh(body, begun)
        added = self._write(body, begun, thinks)
        if thinks and not added.trace and not self._is_closed:
            added.trace = _FRESH_THOUGHT
        return self._deliver(body, begun or Turn(), added, hides=thinks and self._is_closed)

    @property
    def _is_closed(self) -> bool:
        return self.model.case.entry.thinking in ("summary", "counted")

    def _refusal(self, body: Json) -> Json | None:
        if self.kind.prefill == "refuses" and body["messages"][-1]["role"] == "assistant":
            return {"message": "The conversation must end with a user message."}
        if not self.kind.strict:
            return None
        for name, advice in (("max_tokens", " Use 'max_completion_tokens' instead."), ("stop", "")):
            if name in body:
                message = f"Unsupported parameter: '{name}' is not supported with this model."
                return {"message": message + advice, "param": name, "code": "unsupported_parameter"}
        if body.get("temperature", 1) != 1:
            message = (
                f"Unsupported value: 'temperature' does not support {body['temperature']} with "
                "this model. Only the default (1) value is supported."
            )
            return {"message": message, "param": "temperature", "code": "unsupported_value"}
        return None

    def _begun(self, body: Json) -> Turn | None:
        """The turn that is to be continued. Without its flag, vLLM starts a new one."""
        last = body["messages"][-1]
        unflagged = self.kind.prefill == "flag" and not body.get("continue_final_message")
        if last["role"] != "assistant" or unflagged:
            return None
        trace, text = last.get("reasoning_content") or "", _text_of(last)
        if block := _THINK_BLOCK.match(text):
            return Turn(block[1], block[3], thinking=not block[2])
        return Turn(trace, text, thinking=bool(trace) and not text)

    def _thinks_afresh(self, body: Json, begun: Turn | None) -> bool:
        if self._is_closed:
            disabled = body.get("thinking") == {"type": "disabled"}
            return not (disabled or body.get("reasoning_effort") == "none")
        off = body.get("chat_template_kwargs", {}).get("enable_thinking") is False
        return bool(self.model.case.trace) and not off and begun is None

    def _write(self, body: Json, begun: Turn | None, thinks: bool) -> Turn:
        model, case = self.model, self.model.case
        asked = [_text_of(message) for message in body["messages"] if message["role"] == "user"]
        if (verdict := judge(case, asked[-1])) is not None:
            return Turn(text=verdict)
        if not any(case.entry.prompt in text for text in asked):
            return _to_canary(begun)
        live, self.replied = not self.replied, True
        if begun and live:
            return Turn(after(case.trace, begun.trace), after(case.reply, begun.text))
        given = _SUPPLIED.search(asked[-1])
        if not (begun or given):
            return Turn(case.trace if thinks else "", case.reply)
        supplied = f"{begun.trace}\n{begun.text}" if begun else given[1]
        # A model that is left to think finds its own answer again, whatever it was given.
        decision = case.decision if thinks else model.decide(supplied)
        return Turn(text=model.go_on(begun.text, decision) if begun else model.close(decision))

    def _deliver(self, body: Json, begun: Turn, added: Turn, *, hides: bool) -> Script:
        hidden = _HIDDEN_TOKENS if hides else 0
        trace, text, cut = _within_limits(body, added, hidden)
        output = hidden + estimate_tokens(trace + text)
        if self.kind.prefill == "echoes":
            trace, text = begun.trace + trace, begun.text + text
        elif begun.thinking:
            trace, text = "", f"{trace}\n</think>\n\n{text}"
        message = _with_calls(text) if body.get("tools") else {"content": text}
        if trace:
            message["reasoning_content"] = trace
        if hides and self.model.case.entry.thinking == "summary":
            message["reasoning_details"] = [{"type": "reasoning.summary", "summary": _SUMMARY}]
        prompt = estimate_tokens(json.dumps(body["messages"], ensure_ascii=False))
        usage = {
            "prompt_tokens": prompt,
            "completion_tokens": output,
            "total_tokens": prompt + output,
            "completion_tokens_details": {"reasoning_tokens": hidden},
        }
        finish = "length" if cut else "tool_calls" if "tool_calls" in message else "stop"
        return Script.json(completion(message, finish, usage=usage))


def _to_canary(begun: Turn | None) -> Turn:
    """The gateway learns a server from a password that a prefill breaks off, and from a sum."""
    if begun and "amber-falcon-river" in begun.trace + begun.text:
        return Turn(trace="-river.") if begun.thinking else Turn(text="-river.")
    return Turn(text="43")


def _within_limits(body: Json, added: Turn, hidden: int) -> tuple[str, str, bool]:
    """The trace and the text up to a stop string or the token limit, and whether that was hit."""
    stops, text = body.get("stop") or [], added.text
    for stop in [stops] if isinstance(stops, str) else stops:
        text = text.partition(stop)[0]
    limit = body.get("max_completion_tokens") or body.get("max_tokens")
    if limit is None or hidden + estimate_tokens(added.trace + text) <= limit:
        return added.trace, text, False
    room = max(0, limit - hidden) * _BYTES_PER_TOKEN
    trace = added.trace.encode()[:room]
    kept = text.encode()[: room - len(trace)]
    return trace.decode(errors="ignore"), kept.decode(errors="ignore"), True


def _with_calls(text: str) -> Json:
    """As a server's parser does, it leaves a call that is not whole or not JSON in the text."""
    try:
        calls = [json.loads(call) for call in TOOL_CALL.findall(text)]
    except ValueError:
        calls = []
    if not calls:
        return {"content": text}
    tool_calls = [
        {
            "id": f"call_{number}",
            "type": "function",
            "function": call | {"arguments": json.dumps(call["arguments"], ensure_ascii=False)},
        }
        for number, call in enumerate(calls, 1)
    ]
    return {"content": TOOL_CALL.sub("", text).strip() or None, "tool_calls": tool_calls}


def _text_of(message: Json) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)
