"""Which protocol an upstream is spoken to in, and the request in the words it takes."""

from cotgate.api.translation import as_content, unsupported
from cotgate.pipeline.request import Original, Protocol, Request
from cotgate.text.jsontext import Json, objects_in
from cotgate.upstreams.providers import Provider
from cotgate.upstreams.routing import Target


def choose_protocol(request: Request, target: Target) -> Protocol:
    """The client's own, if the upstream speaks it. Raises 400 for what translation would lose."""
    spoken, original = target.upstream.protocols, request.original
    if original is None:
        return "chat" if "chat" in spoken else spoken[0]
    # A stage's way to prefill was proved on chat, and only there.
    if original.protocol in spoken and not ("chat" in spoken and _prefilled(request, original)):
        return original.protocol
    if original.gaps:
        raise unsupported(original.gaps[0], f"the model is not served at /v1/{original.protocol}")
    return "chat" if "chat" in spoken else spoken[0]


def _prefilled(request: Request, original: Original) -> bool:
    last = objects_in(request.body.get("messages"))[-1:]
    return (
        any(m.get("role") == "assistant" for m in last) and last != original.view["messages"][-1:]
    )


def for_chat_server(request: Request, original: Original, target: Target) -> Request:
    """A translated request, in that server's spelling."""
    body, profile = dict(request.body), target.upstream.profile
    if "max_tokens" in body:
        body[profile.token_limit_field] = body.pop("max_tokens")
    if not isinstance(target.upstream, Provider):
        # Strict servers refuse Anthropic's cache marks, where litellm passes them on.
        for name in filter(body.get, ("messages", "tools")):
            body[name] = [_unmarked(item) for item in objects_in(body[name])]
        if body.get("reasoning_effort") == "none" and profile.thinking_off:
            del body["reasoning_effort"]
            body = profile.thinking_off[0] | body
    elif "thinking" in original.body:
        body.pop("reasoning_effort", None)
        body["thinking"] = original.body["thinking"]
    return Request(body)


def _unmarked(item: Json) -> Json:
    bare = {name: value for name, value in item.items() if name != "cache_control"}
    if parts := objects_in(bare.get("content")):
        bare["content"] = as_content([_unmarked(part) for part in parts])
    return bare
