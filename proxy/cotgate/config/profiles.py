"""How model servers differ, as data."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from cotgate.text.delimiters import CLOSE, OPEN
from cotgate.text.jsontext import Json, objects_in


@dataclass(frozen=True)
class Prefill:
    """One way to make a server continue an assistant turn.

    Get one from `working_prefill`, and hand it to `prefilled`. `trace_in` says whether a thinking
    model's trace goes in a field of the assistant message, or between tags in its text. `request`
    and `message` are the extra fields for the request and for that message. `opening` and `closing`
    are the tags. Without `parses_calls`, the server parses no tool call in the reply: one may
    arrive as text, so such a way does not suit a reply that goes to a client with tools.
    """

    name: str
    trace_in: Literal["reasoning_content", "reasoning", "tags"]
    request: Json = field(default_factory=dict)
    message: Json = field(default_factory=dict)
    opening: str = f"{OPEN}\n"
    closing: str = f"\n{CLOSE}\n\n"
    parses_calls: bool = True


_CONTINUE = {"continue_final_message": True, "add_generation_prompt": False}
CONTINUATION_FIELD = "cotgate_continuation"
"""The gateway's own field in a request, which says how its prefill is sent. No server gets it."""
PREFILL_FIELDS = (*_CONTINUE, CONTINUATION_FIELD)
# A field comes before tags because llama-server takes a think block in `content` too, but
# renders it doubled.
TRAILING_FIELD = Prefill("trailing_field", "reasoning_content")
TRAILING_REASONING = Prefill("trailing_field", "reasoning")
CONTINUE_FINAL = Prefill("continue_final_message", "tags", request=_CONTINUE)
PREFIX_FLAG = Prefill("prefix_flag", "reasoning_content", message={"prefix": True})
TRAILING_TAGS = Prefill("trailing_tags", "tags")

TEMPLATE_SWITCH: Json = {"chat_template_kwargs": {"enable_thinking": False}}
EFFORT_SWITCH: Json = {"reasoning_effort": "none"}
THINKING_SWITCH: Json = {"thinking": {"type": "disabled"}}
ROUTER_SWITCH: Json = {"reasoning": {"enabled": False}}
# Without `display`, newer models return their thinking blocks empty: ThinkingConfigAdaptiveParam in
# Anthropic's SDK, anthropic 2.25.
ADAPTIVE_THINKING: Json = {"thinking": {"type": "adaptive", "display": "summarized"}}


@dataclass(frozen=True)
class ModelRules:
    """Limits of the models in whose name `pattern` is found."""

    pattern: str = ""
    refused_fields: tuple[str, ...] = ()
    adaptive_thinking: bool = False


_NO_RULES = ModelRules()
# `supports_sampling_params` and `supports_legacy_thinking` in litellm 1.114's table of models, and
# openrouter.ai/docs/guides/evaluate-and-optimize/model-migrations/claude-4-7
_CLAUDE_FROM_4_7 = ModelRules(
    r"claude-[a-z]+-(4[-.][7-9]|[5-9]|preview)\b",
    refused_fields=("temperature", "top_p", "top_k"),
    adaptive_thinking=True,
)


@dataclass(frozen=True)
class Profile:
    """A kind of server: what is worth trying on it, and the limits that it is known to have.

    A check uses none of `prefills` and `thinking_off` until a real call has proved it. The limits
    apply to what the gateway writes, never to a client's request in the server's own protocol.
    """

    hosts: tuple[str, ...] = ()
    raw_trace: bool = True
    prefills: tuple[Prefill, ...] = (TRAILING_FIELD, CONTINUE_FINAL, PREFIX_FLAG, TRAILING_TAGS)
    thinking_off: tuple[Json, ...] = (TEMPLATE_SWITCH, EFFORT_SWITCH, THINKING_SWITCH)
    token_limit_field: str = "max_tokens"
    raw_servers: tuple[str, ...] = ()
    """The kinds of server that it may be, of those that show a prompt and complete raw text."""
    models: tuple[ModelRules, ...] = ()
    refused_fields: tuple[str, ...] = ()
    renamed_fields: Mapping[str, str] = field(default_factory=dict)
    tool_id: re.Pattern[str] | None = None
    """The form that the id of a tool call must have."""
    user_may_follow_tool: bool = True
    trace_in_parts: bool = False
    """Whether a message's trace goes in a `thinking` part of its content, and not in a field."""
    prefill_api: str | None = None
    """What takes the place of /v1 in the address, for a request with a flagged prefill."""
    prefills_with_tools: bool = True
    repeats_prefill: bool = False
    routes_to_providers: bool = False
    """Whether a reply names the `provider` that served it, which a request can then ask for."""

    def rules_for(self, model: str) -> ModelRules:
        return next((each for each in self.models if re.search(each.pattern, model)), _NO_RULES)

    def refused_by(self, model: str) -> tuple[str, ...]:
        """The request fields that a model is known to refuse. `model` is its name there."""
        return self.refused_fields + self.rules_for(model).refused_fields

    def takes_prefill_in(self, request: Mapping[str, Any]) -> bool:
        """False if the server is known to refuse a prefill in this chat request."""
        return self.prefills_with_tools or not (
            request.get("tools")
            or any(message.get("tool_calls") for message in objects_in(request.get("messages")))
        )


PROFILES = {
    "generic": Profile(
        raw_servers=("llama-server", "sglang", "vllm", "ollama"), models=(_CLAUDE_FROM_4_7,)
    ),
    "llama-server": Profile(
        prefills=(TRAILING_FIELD,), thinking_off=(TEMPLATE_SWITCH,), raw_servers=("llama-server",)
    ),
    "vllm": Profile(prefills=(CONTINUE_FINAL,), raw_servers=("vllm",)),
    "sglang": Profile(prefills=(CONTINUE_FINAL,), raw_servers=("sglang",)),
    "ollama": Profile(
        prefills=(TRAILING_REASONING, TRAILING_TAGS),
        thinking_off=(EFFORT_SWITCH,),
        raw_servers=("ollama",),
    ),
    "transformers": Profile(prefills=(), thinking_off=(TEMPLATE_SWITCH,)),
    "llama-cpp-python": Profile(prefills=()),
    "deepseek": Profile(
        ("api.deepseek.com",),
        prefills=(PREFIX_FLAG,),
        thinking_off=(THINKING_SWITCH,),
        # Its error "prefix is only available when using beta api": BerriAI/litellm#4881.
        prefill_api="beta",
        # Its error "Function call should not be used with prefix", as its users quote it.
        prefills_with_tools=False,
    ),
    "mistral": Profile(
        ("api.mistral.ai",),
        prefills=(PREFIX_FLAG,),
        thinking_off=(EFFORT_SWITCH,),
        # It answers 422 to any field that ChatCompletionRequest lacks in its SDK, mistralai 3.14.
        refused_fields=("user", "safety_identifier", "store", "verbosity", "logit_bias"),
        renamed_fields={"seed": "random_seed"},
        # AssistantMessage and ThinkChunk in that SDK, and BerriAI/litellm#30835.
        trace_in_parts=True,
        # Its errors "must be a-z, A-Z, 0-9, with a length of 9" and "Unexpected role 'user' after
        # role 'tool'", as its users quote them.
        tool_id=re.compile(r"[a-zA-Z0-9]{9}"),
        user_may_follow_tool=False,
        # docs/guides/prefix.md in mistralai/platform-docs-public.
        repeats_prefill=True,
    ),
    "groq": Profile(("api.groq.com",), True, (TRAILING_TAGS,), (EFFORT_SWITCH,)),
    "openrouter": Profile(
        ("openrouter.ai",),
        thinking_off=(ROUTER_SWITCH, EFFORT_SWITCH),
        # ProviderPreferences in its SDK, openrouter 1.3.
        routes_to_providers=True,
    ),
    "openai": Profile(
        ("api.openai.com",),
        raw_trace=False,
        prefills=(),
        thinking_off=(EFFORT_SWITCH,),
        # Reasoning models refuse `max_tokens`: CompletionCreateParams in its SDK, openai 3.76.
        token_limit_field="max_completion_tokens",
        # Its error "Expected a string with maximum length 40", as its users quote it.
        tool_id=re.compile(r".{1,40}"),
    ),
    "anthropic": Profile(
        ("api.anthropic.com",),
        raw_trace=False,
        prefills=(TRAILING_TAGS,),
        thinking_off=(THINKING_SWITCH,),
        models=(_CLAUDE_FROM_4_7,),
    ),
    "gemini": Profile(("generativelanguage.googleapis.com",), False, (), (EFFORT_SWITCH,)),
}

# litellm's providers that are not named after a profile.
_PROVIDERS = {
    "azure": "openai",
    "bedrock": "anthropic",
    "hosted_vllm": "vllm",
    "ollama_chat": "ollama",
    "vertex_ai": "gemini",
}
FAILED_FINISH_REASONS = frozenset({"error", "abort", "insufficient_system_resource"})


def provider_profile(name: str | None, provider: str) -> Profile:
    return PROFILES.get(name or _PROVIDERS.get(provider, provider), PROFILES["generic"])


def profile_for(name: str | None, host: str | None) -> Profile:
    if name:
        return PROFILES[name]
    return next((p for p in PROFILES.values() if host in p.hosts), PROFILES["generic"])
