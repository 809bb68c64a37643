"""What a client asked for that translation did not carry as it was, so that it can be told."""

import itertools

from cotgate.core.request import SYSTEM_ROLES, Protocol, Request
from cotgate.protocols.messages.write_request import left_out_of
from cotgate.text.jsontext import Json, objects_in
from cotgate.upstreams.optional_fields import states_effort

CHANGES_HEADER = b"x-cotgate-changed"
_ONLY_IN_CHAT = ("seed", "logit_bias", "logprobs", "frequency_penalty", "presence_penalty")


def changes_in(request: Request, bare: Request, fields: Json, protocol: Protocol) -> list[str]:
    """`request` was translated to `protocol`, and sent as `bare` with the optional `fields`.

    The names are chat's, and none is of the client's choosing.
    """
    sent = dict(bare.body) | fields
    kept = sent.keys() | ({"max_tokens"} if "max_completion_tokens" in sent else set())
    names = {name for name in request.body.keys() - kept if request.body[name] is not None}
    if effort := request.body.get("reasoning_effort"):
        names.discard("reasoning_effort")
        if not states_effort(sent, effort):
            names.add("reasoning_effort")
    if protocol != "chat":
        names.update(filter(sent.get, _ONLY_IN_CHAT))
    if protocol == "messages":
        names.update(left_out_of(sent))
    if request.original and request.original.may_search:
        names.add("web_search")
    if protocol != "responses" and _has_later_system_message(request):
        names.add("system")
    return sorted(names)


def _has_later_system_message(request: Request) -> bool:
    roles = (message.get("role") for message in objects_in(request.body.get("messages")))
    later = itertools.dropwhile(lambda role: role in SYSTEM_ROLES, roles)
    return any(role in SYSTEM_ROLES for role in later)
