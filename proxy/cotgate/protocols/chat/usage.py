"""Token counts, in the fields of a chat reply."""

from cotgate.text.jsontext import Json, object_at
from cotgate.text.tokens import Tokens, with_cache_writes

_MAX_TOKENS = 2**31 - 1


def read_usage(data: Json) -> Tokens | None:
    usage = object_at(data, "usage") or object_at(object_at(data, "x_groq"), "usage")
    if not usage:
        return None
    details = object_at(usage, "prompt_tokens_details")
    counts = (
        usage.get("prompt_tokens"),
        usage.get("completion_tokens"),
        object_at(usage, "completion_tokens_details").get("reasoning_tokens"),
        details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens"),
        usage.get("total_tokens"),
        details.get("cache_write_tokens")
        or details.get("cache_creation_input_tokens")
        or usage.get("cache_creation_input_tokens"),
        object_at(details, "cache_creation_token_details").get("ephemeral_1h_input_tokens"),
    )
    prompt, output, thinking, cached, total, written, written_1h = [
        count if type(count) is int and 0 <= count <= _MAX_TOKENS else 0 for count in counts
    ]
    # Some servers count reasoning in the total alone.
    tokens = Tokens(prompt, max(output, total - prompt if prompt else 0), thinking, cached)
    return with_cache_writes(tokens, written, written_1h)


def write_usage(tokens: Tokens, written: int = 0, written_1h: int = 0) -> Json:
    """`written` input tokens went into a prompt cache, `written_1h` of them for an hour."""
    details: Json = {"cached_tokens": tokens.cached_tokens}
    if written:
        details["cache_write_tokens"] = written
    if written_1h:  # Under LiteLLM's name, since OpenAI has none.
        details["cache_creation_token_details"] = {"ephemeral_1h_input_tokens": written_1h}
    return {
        "prompt_tokens": tokens.input_tokens,
        "completion_tokens": tokens.output_tokens,
        "total_tokens": tokens.total,
        "prompt_tokens_details": details,
        "completion_tokens_details": {"reasoning_tokens": tokens.reasoning_tokens},
    }
