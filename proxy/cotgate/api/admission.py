"""What a request must pass before any of it goes to a model."""

import json
from typing import Any

from cotgate.access.guard import Caller
from cotgate.api.protocols import CODECS
from cotgate.api.responses.request import stateful_in
from cotgate.api.translation import invalid, unsupported
from cotgate.pipeline.flow import Flow
from cotgate.pipeline.policy import Policy
from cotgate.text.jsontext import Json

_STEERING = frozenset({"model", "messages", "max_tokens", "max_completion_tokens", "n"})

_USUAL = _STEERING | {"stream", "stream_options", "temperature", "top_p", "tools", "user"}


def require_one_model(body: Json, caller: Caller) -> str:
    """Some servers read "Model" as "model", and a router takes further ones in "models"."""
    model = body["model"] if isinstance(body.get("model"), str) else ""
    caller.require_model(model)
    if caller.key and not _USUAL.issuperset(body):
        for name in body:
            if name not in _STEERING and name.casefold() in _STEERING:
                raise invalid(f'The field "{name}" must be written "{name.casefold()}".')
        for name in filter(body.get, ("models", "fallbacks")):
            for other in body[name] if isinstance(body[name], list) else [body[name]]:
                caller.require_model(str(other.get("model") if isinstance(other, dict) else other))
    return model


def unambiguous(raw: bytes, caller: Caller, *, screened: bool = False) -> bytes | None:
    """None if a name comes twice: the server might take the value that we did not see."""
    doubt = caller.key and (raw.count(b'"model"') > 1 or b"\\u006" in raw)
    if not (doubt or screened):
        return raw
    repeats: list[bool] = []

    def note(pairs: list[tuple[str, Any]]) -> None:
        repeats.append(len({name for name, _ in pairs}) < len(pairs))

    json.loads(raw, object_pairs_hook=note)
    return None if any(repeats) else raw


def admit(flow: Flow, policy: Policy) -> None:
    """Apply the policy's input rules to every field, the ones we don't know included."""
    exchange = flow.exchange
    request, terms, decisions = exchange.request, exchange.terms, exchange.decisions
    if (original := request.original) and original.gaps:
        stateful = stateful_in(original)
        if policy.gates or (stateful and policy.blocks):
            gap = stateful or original.gaps[0]
            raise unsupported(gap, f'the policy "{policy.name}" could not check such a request')
    if not terms.screenings:
        return
    given = flow.options
    flow.options = terms.admit(given, decisions)
    if original and (body := terms.admit(original.body, decisions)) is not original.body:
        request = CODECS[original.protocol].read(body, None)
    # Translation unpacks what a signature carried, so the view is screened as well.
    view = dict(request.body)
    if (admitted := terms.admit(view, decisions)) is not view:
        request = request.without(*view).replace(**admitted)
    if request is not exchange.request or flow.options is not given:
        exchange.learned = terms.learn([dict(exchange.request.body), given])
    exchange.request = request
