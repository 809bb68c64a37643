"""Which protocol an upstream is spoken to in, and the request in the words it takes."""

from typing import NamedTuple

from cotgate.config.profiles import Profile
from cotgate.core.request import OriginalRequest, Protocol, Request, Turn, text_of
from cotgate.protocols.chat.reasoning import FIELDS
from cotgate.protocols.chat.system import with_one_system_message
from cotgate.protocols.codecs import CODECS
from cotgate.protocols.errors import unsupported
from cotgate.protocols.ids import is_our_id
from cotgate.protocols.responses.read_request import stateful_in
from cotgate.protocols.signatures import fields_in_signature
from cotgate.text.jsontext import Json, objects_in
from cotgate.upstreams.chat_rules import is_flagged, with_trace_in_parts, within_limits
from cotgate.upstreams.litellm import LitellmUpstream
from cotgate.upstreams.optional_fields import Options, translation_options, usage_option
from cotgate.upstreams.routing import Target


class Origin(NamedTuple):
    """Where a request comes from, which decides how much of it may be rewritten.

    `client` is the protocol of the client whose conversation it holds. `exact` marks a side call
    whose settings a user chose, who must hear if they are refused.
    """

    client: Protocol
    side_call: bool = False
    exact: bool = False


class Draft(NamedTuple):
    """A request with its optional fields apart.

    With `rewrite`, it is to be put in a chat server's spelling. `api` takes the place of /v1.
    """

    request: Request
    options: Options
    rewrite: bool = False
    api: str | None = None


def draft(
    request: Request, asked: Request, target: Target, protocol: Protocol, origin: Origin
) -> Draft:
    """`asked` is the client's own request, of which `request` is what the stages have made."""
    upstream, profile = target.upstream, target.upstream.profile
    options = usage_option(request) if protocol == "chat" and upstream.asks_for_usage else {}
    if protocol == origin.client and not origin.side_call:
        if protocol == "chat" and (profile.prefill_api or profile.trace_in_parts):
            return _with_stages_prefill(Draft(request, options), asked, target)
        if protocol == "chat" or request.original:
            return Draft(request, options)
    if not origin.side_call:  # A side call's client has done this, since its check must know.
        body = with_limit_named(dict(request.body), profile)
        request = Request(body, None, request.original).without(*profile.refused_by(target.name))
    translated = protocol != "chat" or origin.client != "chat"
    if translated and not isinstance(upstream, LitellmUpstream):
        bare, more = translation_options(request, profile, protocol)
        request, options = request if origin.exact else bare, options | more
    begun = profile.prefill_api and (clients_prefill(request) or _has_flagged_prefill(request))
    return Draft(request, options, protocol == "chat", profile.prefill_api if begun else None)


def _with_stages_prefill(own: Draft, asked: Request, target: Target) -> Draft:
    """Of a chat client's request, only a prefill that a stage added is the gateway's to spell."""
    request, profile = own.request, target.upstream.profile
    if not _has_flagged_prefill(request) or _has_flagged_prefill(asked):
        return own
    if profile.trace_in_parts and not isinstance(target.upstream, LitellmUpstream):
        *earlier, last = request.body["messages"]
        request = request.replace(messages=[*earlier, with_trace_in_parts(last)])
    return own._replace(request=request, api=profile.prefill_api)


def written(request: Request, target: Target, protocol: Protocol, origin: Origin) -> bytes:
    if protocol == "chat":
        return for_chat_server(request, target, translated=origin.client != "chat").raw
    return CODECS[protocol].write(_without_other_models_traces(request, target))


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


def _without_other_models_traces(request: Request, target: Target) -> Request:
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
        b.get("type") == "thinking" and fields_in_signature(b.get("signature"), "") is not None
        for b in blocks
    )
    return any(unsigned) or any(is_our_id(item.get("id"), "rs") for item in turn.items)


def for_chat_server(request: Request, target: Target, *, translated: bool) -> Request:
    """A side call or a translated request, in that server's spelling."""
    body, profile, original = dict(request.body), target.upstream.profile, request.original
    if translated:
        body["messages"] = with_one_system_message(objects_in(body.get("messages")))
    if not body.get("tools"):
        body.pop("parallel_tool_calls", None)
    if isinstance(target.upstream, LitellmUpstream):  # It knows each provider's limits itself.
        if original and "thinking" in original.body and "claude" in target.name:
            body.pop("reasoning_effort", None)
            body["thinking"] = original.body["thinking"]
        return Request(body)
    if clients_prefill(request) and len(profile.prefills) == 1:
        (prefill,), (*earlier, last) = profile.prefills, body["messages"]
        body = prefill.request | body | {"messages": [*earlier, last | prefill.message]}
    return Request(within_limits(body, profile, translated=translated))


def with_limit_named(body: Json, profile: Profile) -> Json:
    """`max_tokens` under the name that the server has for it."""
    return {profile.token_limit_field if n == "max_tokens" else n: v for n, v in body.items()}


def clients_prefill(request: Request) -> str:
    """The text with which a Messages client has begun the reply."""
    original = request.original
    if original is None or original.protocol != "messages" or _prefilled(request, original):
        return ""
    last = objects_in(request.body.get("messages"))[-1:]
    return "".join(text_of(m.get("content")) for m in last if m.get("role") == "assistant")


def _has_flagged_prefill(request: Request) -> bool:
    return any(map(is_flagged, objects_in(request.body.get("messages"))[-1:]))
