"""Which protocol an upstream is spoken to in, and the request in the words it takes."""

from cotgate.core.request import OriginalRequest, Protocol, Request, Turn
from cotgate.protocols.blocks import is_our_id
from cotgate.protocols.chat.reasoning import FIELDS, unsealed
from cotgate.protocols.responses.request import stateful_in
from cotgate.protocols.translation import as_content, as_parts, unsupported
from cotgate.text.jsontext import Json, objects_in
from cotgate.upstreams.litellm import LitellmUpstream
from cotgate.upstreams.routing import Target


def choose_protocol(request: Request, target: Target) -> Protocol:
    """The client's own, if the upstream speaks it. Raises 400 for what translation would lose."""
    spoken, original = target.upstream.protocols, request.original
    if original is None:
        return "chat" if "chat" in spoken else spoken[0]
    if len(target.settings.upstream) > 1 and (stateful := stateful_in(original)):
        raise unsupported(stateful, "the model has replicas, and only one would know of it")
    # A stage's way to prefill was proved on chat, and only there.
    if original.protocol in spoken and not ("chat" in spoken and _prefilled(request, original)):
        return original.protocol
    if original.gaps:
        raise unsupported(original.gaps[0], f"the model is not served at /v1/{original.protocol}")
    return "chat" if "chat" in spoken else spoken[0]


def _prefilled(request: Request, original: OriginalRequest) -> bool:
    last = objects_in(request.body.get("messages"))[-1:]
    return (
        any(m.get("role") == "assistant" for m in last) and last != original.view["messages"][-1:]
    )


def without_other_models_traces(request: Request, target: Target) -> Request:
    """A provider rejects reasoning that another model wrote, as when it is a fallback."""
    if request.original is None or target.upstream.profile.raw_trace:
        return request
    others = {
        id(m) for turn in request.original.turns if _has_our_trace(turn) for m in turn.messages
    }
    messages = [
        {name: value for name, value in m.items() if name not in FIELDS} if id(m) in others else m
        for m in objects_in(request.body.get("messages"))
    ]
    return request.replace(messages=messages) if others else request


def _has_our_trace(turn: Turn) -> bool:
    blocks = [block for item in turn.items for block in objects_in(item.get("content"))]
    unsigned = (
        b.get("type") == "thinking" and unsealed(b.get("signature"), "") is not None for b in blocks
    )
    return any(unsigned) or any(is_our_id(item.get("id"), "rs") for item in turn.items)


def for_chat_server(request: Request, original: OriginalRequest, target: Target) -> Request:
    """A translated request, in that server's spelling."""
    body, profile = dict(request.body), target.upstream.profile
    body["messages"] = messages = _with_one_system_turn(objects_in(body.get("messages")))
    if "max_tokens" in body:
        body[profile.token_limit_field] = body.pop("max_tokens")
    if not body.get("tools"):
        body.pop("parallel_tool_calls", None)
    if isinstance(target.upstream, LitellmUpstream):
        if "thinking" in original.body and "claude" in target.name:
            body.pop("reasoning_effort", None)
            body["thinking"] = original.body["thinking"]
        return Request(body)
    # Strict servers refuse what is Anthropic's own, where litellm passes it on.
    dropped = ("cache_control", "thinking_blocks") if profile.hosts else ("cache_control",)
    for name in filter(body.get, ("messages", "tools")):
        body[name] = [_without(dropped, item) for item in objects_in(body[name])]
    if body.get("reasoning_effort") == "none" and profile.thinking_off:
        del body["reasoning_effort"]
        body = profile.thinking_off[0] | body
    continues = (
        original.protocol == "messages" and messages and messages[-1].get("role") == "assistant"
    )
    if continues and len(profile.prefills) == 1:
        body = profile.prefills[0].request | body
    return Request(body)


def _with_one_system_turn(messages: list[Json]) -> list[Json]:
    """Some chat templates allow no second one."""
    count = [*(message.get("role") == "system" for message in messages), False].index(False)
    if count < 2:
        return messages
    parts = [part for message in messages[:count] for part in as_parts(message.get("content"))]
    return [{"role": "system", "content": as_content(parts)}, *messages[count:]]


def _without(names: tuple[str, ...], item: Json) -> Json:
    bare = {name: value for name, value in item.items() if name not in names}
    if parts := objects_in(bare.get("content")):
        bare["content"] = as_content([_without(names, part) for part in parts])
    return bare
