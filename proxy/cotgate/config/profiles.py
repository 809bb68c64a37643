"""How model servers differ, as data."""

from dataclasses import dataclass, field
from typing import Literal

from cotgate.text.jsontext import Json


@dataclass(frozen=True)
class Prefill:
    """One way to make a server continue an assistant turn.

    Get one from `working_prefill`, and hand it to `prefilled`. `trace_in` says whether a thinking
    model's trace goes in a field of the assistant message, or between tags in its text. `request`
    and `message` are the extra fields for the request and for that message.
    """

    name: str
    trace_in: Literal["reasoning_content", "tags"]
    request: Json = field(default_factory=dict)
    message: Json = field(default_factory=dict)


_CONTINUE = {"continue_final_message": True, "add_generation_prompt": False}
PREFILL_FIELDS = tuple(_CONTINUE)
# A field comes before tags because llama-server takes a think block in `content` too, but
# renders it doubled.
TRAILING_FIELD = Prefill("trailing_field", "reasoning_content")
CONTINUE_FINAL = Prefill("continue_final_message", "tags", request=_CONTINUE)
PREFIX_FLAG = Prefill("prefix_flag", "reasoning_content", message={"prefix": True})
TRAILING_TAGS = Prefill("trailing_tags", "tags")

TEMPLATE_SWITCH: Json = {"chat_template_kwargs": {"enable_thinking": False}}
EFFORT_SWITCH: Json = {"reasoning_effort": "none"}
THINKING_SWITCH: Json = {"thinking": {"type": "disabled"}}
ROUTER_SWITCH: Json = {"reasoning": {"enabled": False}}


@dataclass(frozen=True)
class Profile:
    """What is worth trying on a kind of server. Nothing is used until a real call has proved it."""

    hosts: tuple[str, ...] = ()
    raw_trace: bool = True
    prefills: tuple[Prefill, ...] = (TRAILING_FIELD, CONTINUE_FINAL, PREFIX_FLAG, TRAILING_TAGS)
    thinking_off: tuple[Json, ...] = (TEMPLATE_SWITCH, EFFORT_SWITCH, THINKING_SWITCH)
    token_limit_field: str = "max_tokens"


PROFILES = {
    "generic": Profile(),
    "llama-server": Profile(prefills=(TRAILING_FIELD,), thinking_off=(TEMPLATE_SWITCH,)),
    "vllm": Profile(prefills=(CONTINUE_FINAL,)),
    "sglang": Profile(prefills=(CONTINUE_FINAL,)),
    "ollama": Profile(prefills=(TRAILING_FIELD, TRAILING_TAGS), thinking_off=(EFFORT_SWITCH,)),
    "transformers": Profile(prefills=(), thinking_off=(TEMPLATE_SWITCH,)),
    "llama-cpp-python": Profile(prefills=()),
    "deepseek": Profile(("api.deepseek.com",), True, (PREFIX_FLAG,), (THINKING_SWITCH,)),
    "mistral": Profile(("api.mistral.ai",), True, (PREFIX_FLAG,), (EFFORT_SWITCH,)),
    "groq": Profile(("api.groq.com",), True, (TRAILING_TAGS,), (EFFORT_SWITCH,)),
    "openrouter": Profile(("openrouter.ai",), thinking_off=(ROUTER_SWITCH, EFFORT_SWITCH)),
    "openai": Profile(("api.openai.com",), False, (), (EFFORT_SWITCH,), "max_completion_tokens"),
    "anthropic": Profile(("api.anthropic.com",), False, (TRAILING_TAGS,), (THINKING_SWITCH,)),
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
