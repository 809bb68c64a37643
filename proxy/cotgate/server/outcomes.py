"""POST /cotgate/{stage}/outcomes: the truth about an earlier exchange."""

import asyncio
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from cotgate.config.base import Settings
from cotgate.config.source import parse_request
from cotgate.errors import GatewayError
from cotgate.plugin.stages import AcceptOutcome
from cotgate.runtime.gateway import Gateway
from cotgate.server.incoming import read_call
from cotgate.server.json_responses import json_response
from cotgate.store.outcomes import facts_of
from cotgate.store.writer import FLUSH_SECONDS
from cotgate.text.storable import storable


class _Supplied(Settings):
    exchange_id: str
    truth: Any


def outcome_route(gateway: Gateway, stage: str, accept: AcceptOutcome) -> Route:
    async def supply(http: Request) -> Response:
        caller, body = await read_call(http, gateway)
        owner, given = caller.record_owner(), parse_request(_Supplied, body)
        exchange_id = storable(given.exchange_id) or ""
        for wait in (0, 2 * FLUSH_SECONDS):  # Another worker may not have written it yet.
            await asyncio.sleep(wait)
            facts = await gateway.read(lambda c: facts_of(c, exchange_id, stage, owner))
            if facts is not None:
                truth, scores = accept(facts, given.truth)
                gateway.recorder.add_outcome(exchange_id, stage, truth)
                await gateway.recorder.writer.flush()
                return json_response({"exchange_id": exchange_id, "truth": truth} | scores)
        message = f'You have no exchange "{exchange_id}" that went through the stage "{stage}".'
        raise GatewayError(404, "exchange_not_found", message)

    return Route(f"/cotgate/{stage}/outcomes", supply, methods=["POST"])
