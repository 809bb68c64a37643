"""What the playground's script calls, and checks that someone starts by hand."""

import asyncio
import dataclasses
import re
import time

from starlette.requests import Request
from starlette.types import Receive, Scope

from cotgate.access.authentication import Caller
from cotgate.access.meter import counted
from cotgate.checks.runner import MANUAL_SLOT_PREFIX, Job
from cotgate.core.finding import Selection
from cotgate.errors import GatewayError, suggest
from cotgate.policy.policy import Policy
from cotgate.runtime.gateway import Gateway
from cotgate.server.incoming import http_context_to_model, read_body
from cotgate.server.model_route import ModelRoute
from cotgate.server.on_demand import configure, require_stand_ins
from cotgate.store import plugin_queries
from cotgate.text.diff import differences
from cotgate.text.jsontext import Json, loads_object
from cotgate.text.steps import split_steps
from cotgate.text.tags import split_thinking

_WORD = re.compile(r"\s+|\w+|.")
_MOST_WORDS_COMPARED = 20_000


class PlaygroundRoute(ModelRoute):
    """The admin's requests stay out of the live rates. A key's must not, or it could dodge them."""

    def __init__(self, gateway: Gateway, caller: Caller) -> None:
        super().__init__(gateway, "chat")
        self._caller = caller
        self.origin = "playground" if caller.reads_all else "live"

    async def read(
        self, scope: Scope, receive: Receive, headers: dict[bytes, bytes]
    ) -> tuple[Caller, bytes]:
        return self._caller, await read_body(receive, headers, self._gateway.config.limits)

    def policy_for(self, caller: Caller, model: str) -> Policy:
        """Whoever may read every record may also edit, whatever the policy offers to apps."""
        policy, reviser = super().policy_for(caller, model), reviser_in(self._gateway)
        return (
            self._gateway.policies.with_stage(policy, reviser)
            if reviser and caller.reads_all
            else policy
        )


def reviser_in(gateway: Gateway) -> str | None:
    return next((view.check for view in gateway.registry.views.values() if view.revises), None)


def starting_point(record: Json | None) -> Json:
    """A recorded exchange, as the first revision."""
    if not (record and record["request"] and record["reply"].get("choices")):
        raise GatewayError(404, "not_found", "That exchange has no stored reply to edit.")
    choice = record["reply"]["choices"][0]
    request = {
        name: value
        for name, value in record["request"].items()
        if name not in ("n", "stream_options")
    }
    reply = {
        "reasoning": choice.get("reasoning", ""),
        "content": choice["text"],
        "id": record["id"],
    }
    asked = [message.text for message in record["messages"] if message.role == "user"]
    return {"request": request, "reply": reply, "question": "".join(asked[-1:])}


def steps_of(body: Json) -> Json:
    """The part of a reply that holds its steps, and those steps, which add up to it."""
    tagged, answer = split_thinking(str(body.get("content") or ""))
    reasoning = str(body.get("reasoning") or "") or tagged
    if reasoning.strip():
        return {"part": "reasoning", "steps": split_steps(reasoning), "answer": answer.strip()}
    return {"part": "content", "steps": split_steps(answer), "answer": ""}


def word_diff(body: Json) -> list[tuple[str, str]]:
    old, new = (_WORD.findall(str(body.get(name) or "")) for name in ("old", "new"))
    if len(old) + len(new) > _MOST_WORDS_COMPARED:
        return [("old", "".join(old)), ("new", "".join(new))]
    runs, position = [], 0
    for gone, come in differences(old, new):
        runs += [("same", new[position : come.start]), ("old", old[gone.start : gone.stop])]
        runs.append(("new", new[come.start : come.stop]))
        position = come.stop
    return [(kind, "".join(words)) for kind, words in [*runs, ("same", new[position:])] if words]


async def start_check(
    gateway: Gateway, request: Request, caller: Caller, form: dict[str, str]
) -> None:
    """Its finding joins the exchange's record, but no rate: someone chose this reply."""
    checks, name = gateway.registry.checks, form.get("check", "")
    if name not in checks:
        raise GatewayError(
            400, "invalid_request", f'Unknown check "{name}". {suggest(name, checks)}'
        )
    if (overrides := loads_object(form.get("settings", "").strip() or "{}")) is None:
        raise GatewayError(
            400, "invalid_request", 'Settings are a JSON object, such as {"labels": ["yes", "no"]}.'
        )
    found = await gateway.read(lambda c: plugin_queries.look_up(c, request.path_params["id"], ""))
    if found is None or not (caller.reads_all or found.key == caller.name):
        raise GatewayError(404, "not_found", "There is no such exchange.")
    if found.record is None or not found.record.exchange.attempts:
        raise GatewayError(409, "text_not_recorded", "This exchange has no stored reply to check.")
    exchange = found.record.exchange
    caller.require_model(exchange.request.model)
    require_stand_ins(checks[name], overrides, exchange.request.model, caller, gateway.policies)
    if exchange.attempt.withheld and not caller.is_admin:
        raise GatewayError(
            403, "admin_key_required", "A reply that was withheld needs the admin_key."
        )
    key = caller.key or gateway.key_named(exchange.key)
    policy = gateway.policies.select(key, exchange.request.model)
    check = await asyncio.to_thread(configure, checks[name], policy, overrides, caller)
    async with counted(gateway.meter(caller.key)):
        access = gateway.bind(exchange, caller.key, policy)
        http = http_context_to_model(gateway, request.scope, caller, exchange.request.model)
        credential = form.get("credential", "").strip()
        if credential.isprintable() and credential and not caller.own_credential:
            http.request_headers.append(("authorization", f"Bearer {credential}"))
        check = dataclasses.replace(check, slot=f"{MANUAL_SLOT_PREFIX}{time.time_ns():020}")
        selection = Selection(model=exchange.attempt.model, further=True)
        gateway.recorder.add_owner(dataclasses.replace(exchange, key=found.key))
        gateway.background_checks.add(Job(check, exchange, http, access, selection))
    await gateway.recorder.writer.flush()
