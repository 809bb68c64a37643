"""What an examination means: in words, and as a config."""

from collections.abc import Mapping

from cotgate.access.caps import SpendingCap
from cotgate.config.profiles import CONTINUATION_FIELD, PROFILES, Prefill
from cotgate.doctor.examination import Examination
from cotgate.llm.prefill import RAW_COMPLETION
from cotgate.plugin.checks import CheckSpec
from cotgate.text.jsontext import Json, dumps

_FORMS = {
    "field": "in the field {field}",
    "tags": "in tags such as <think>, in the content",
    "open_tags": "in the content, ending in a tag such as </think>; the template opens it",
    "summary": "only a summary is returned",
    "hidden": "billed, but not returned",
    "none": "no separate trace; any steps are in the answer",
    "unfinished": "no trace was seen, but the reply did not end, so a </think> may have been due",
}
_SEEDS = {
    "honoured": "yes",
    "ignored": "no, the same seed gave different replies",
    "refused": "no, the server refuses the request",
    "no_variation": "no effect, every seed gave the same reply",
}
# What servers put in `owned_by` in their list of models.
_OWNERS = {"llamacpp": "llama-server", "vllm": "vllm", "sglang": "sglang", "library": "ollama"}


def describe(found: Examination) -> dict[str, str]:
    """A line for each ability."""
    lines = {
        "reasoning": _FORMS[found.reasoning].format(field=found.reasoning_field),
        "prefill": _describe_prefill(found.prefill),
        **({"chat_prefill": _describe_chat_prefill(found)} if _is_raw(found) else {}),
        "thinking_off": _describe_switch(found),
        "logprobs": "yes" if found.logprobs else "no",
        "seeds": _SEEDS[found.seeds] if found.seeds else "",
    }
    return lines | {name: f"unknown, a call failed: {why}" for name, why in found.failures.items()}


def outlook(found: Examination) -> str:
    """What checks that put altered reasoning before the model will do."""
    if found.reasoning in ("summary", "hidden"):
        return "Checks that probe the reasoning are skipped (summary_only): they need the trace."
    if _is_raw(found):
        return "Checks probe by raw completion: the model continues from the altered reasoning."
    if found.prefill:
        return "Checks probe by prefill: the model continues from the altered reasoning."
    if "prefill" in found.failures or "thinking_off" in found.failures:
        return "How checks will probe is not known. Run this again once the server is well."
    if found.thinks and found.thinking_off is None:
        return "Checks that probe the reasoning are skipped (cannot_stop_thinking)."
    return "Checks probe in the user turn, which is weaker evidence than a prefill."


def config_for(
    found: Examination, upstream: Json, owner: object, checks: Mapping[str, CheckSpec]
) -> Json:
    if profile := _profile(found, owner):
        upstream = upstream | {"profile": profile}
    config: Json = {"version": 1, "upstreams": {"default": upstream}}
    if found.model:
        # `auto` also reads a reply in which the model did not think, so it is kept where it works.
        reasoning = "open_tags" if found.reasoning == "open_tags" else "auto"
        config["models"] = {found.model: {"reasoning": reasoning}}
    spot_checks = [
        {name: {"sample": spec.settings().sample, "cap": {"share": SpendingCap().share}}}
        for name, spec in checks.items()
        if spec.by_default
    ]
    return config | {"policies": {"default": spot_checks}}


def _is_raw(found: Examination) -> bool:
    return found.prefill is not None and found.prefill.name == RAW_COMPLETION


def _describe_prefill(prefill: Prefill | None) -> str:
    return f"yes ({prefill.name})" if prefill else "no, a planted phrase did not come back"


def _describe_chat_prefill(found: Examination) -> str:
    cases = "with tools, images or a response format"
    if found.chat_prefill:
        return f"yes ({found.chat_prefill.name}), for requests {cases}"
    return f"no, so of the requests {cases}, only some probes with tools are continued"


def _describe_switch(found: Examination) -> str:
    if not found.thinks or found.thinking_off == {}:
        return "not needed"
    if found.thinking_off is None:
        return "no, the model thought under every switch"
    if CONTINUATION_FIELD in found.thinking_off:
        return "yes, by raw completion after an empty trace"
    return f"yes, with {dumps(found.thinking_off).decode()}"


def _profile(found: Examination, owner: object) -> str | None:
    """A profile narrows what is tried, so it is named only if it holds all that was proved."""
    name = found.server or _OWNERS.get(str(owner))
    if name is None or found.failures:
        return None
    profile = PROFILES[name]
    prefill, switch = found.chat_prefill, found.thinking_off
    has_prefill = prefill is None or any(prefill.name == each.name for each in profile.prefills)
    has_switch = not switch or CONTINUATION_FIELD in switch or switch in profile.thinking_off
    return name if has_prefill and has_switch else None
