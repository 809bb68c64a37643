"""Scripted providers that refuse what the real ones refuse. config/profiles.py has the sources."""

import json
import re
from dataclasses import dataclass, field

from cotgate.testing import Script, ScriptedUpstream
from tests.providers import Says, speak

MISTRAL_FIELDS = set(
    "model messages temperature top_p top_k max_tokens stream stop random_seed metadata n tools "
    "tool_choice response_format presence_penalty frequency_penalty logprobs top_logprobs "
    "parallel_tool_calls reasoning_effort prompt_cache_key".split()
)
MISTRAL_MESSAGE_FIELDS = {
    "system": {"role", "content"},
    "user": {"role", "content"},
    "assistant": {"role", "content", "tool_calls", "prefix"},
    "tool": {"role", "content", "tool_call_id", "name"},
}
# What the gateway's test of a prefill expects to come next.
CONTINUATION = "-river"


@dataclass
class Enforcing:
    """Has `upstream` refuse a request for which `rule` gives a reason, and keeps those reasons."""

    upstream: ScriptedUpstream
    rule: object
    says: object = field(default_factory=Says)
    status: int = 400
    refusals: list = field(default_factory=list)

    def __post_init__(self):
        speak(self.upstream, self._answer)

    def _answer(self, body):
        if reason := self.rule(body, self.upstream.requests[-1].path):
            self.refusals.append(reason)
            return Script.json({"error": {"message": reason}}, self.status)
        return self.says(body) if callable(self.says) else self.says


def tool_ids(body):
    calls = [call["id"] for m in body["messages"] for call in m.get("tool_calls") or ()]
    return calls + [m["tool_call_id"] for m in body["messages"] if m["role"] == "tool"]


def claude_4_7(body, _path):
    if body.get("thinking", {}).get("type") == "enabled":
        return "thinking.type.enabled is not supported"
    return next(iter(body.keys() & {"temperature", "top_p", "top_k"}), None)


def claude_4_5(body, _path):
    return body.get("thinking", {}).get("type") == "adaptive" and "adaptive is not supported"


def mistral(body, _path):
    messages = body["messages"]
    extra = body.keys() - MISTRAL_FIELDS
    extra = extra.union(*(m.keys() - MISTRAL_MESSAGE_FIELDS[m["role"]] for m in messages))
    if extra:
        return f"extra_forbidden: {sorted(extra)}"
    if not all(re.fullmatch(r"[a-zA-Z0-9]{9}", each) for each in tool_ids(body)):
        return "bad tool call id"
    if "tool user" in " ".join(m["role"] for m in messages):
        return "user after tool"
    return messages[-1]["role"] == "assistant" and not messages[-1].get("prefix") and "no prefix"


def mistral_tokenizer(body, _path):
    """vLLM, when it runs a model with Mistral's own tokenizer."""
    return "chat_template_kwargs" in body and "chat_template is not supported"


def deepseek(body, path):
    last = body["messages"][-1]
    if last["role"] != "assistant":
        return None
    if not last.get("prefix"):
        return "no prefix"
    if path.partition("?")[0] != "/beta/chat/completions":
        return "prefix needs the beta api"
    return (body.get("tools") or tool_ids(body)) and "function call with prefix"


def openai(body, path):
    if path.endswith("/responses"):
        return body.get("max_output_tokens", 16) < 16 and "max_output_tokens is below 16"
    if "max_tokens" in body:
        return "use max_completion_tokens"
    return any(len(each) > 40 for each in tool_ids(body)) and "tool call id is too long"


def one_system_message(body, _path):
    """As chat templates that raise an error for a system message that is not the first."""
    if "cache_control" in json.dumps(body):
        return "cache_control"
    return any(m["role"] == "system" for m in body["messages"][1:]) and "system is not first"
