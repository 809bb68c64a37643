"""The console's routes."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from cotgate.config.source import parse_request
from cotgate.core.redaction import joined_screens
from cotgate.errors import GatewayError
from cotgate.runtime.gateway import Gateway
from cotgate.server.console import exchanges, playground, review
from cotgate.server.console.overview import PERIODS, overview
from cotgate.server.console.pages import HEADERS, render
from cotgate.server.console.sign_in import (
    ROOT,
    ConsoleContext,
    read_form,
    redirect,
    sign_in,
    sign_out,
)
from cotgate.server.incoming import parse_object, read_body
from cotgate.server.json_responses import json_response
from cotgate.store.console_search import Search
from cotgate.text.jsontext import Json

Handler = Callable[[ConsoleContext], Awaitable[ASGIApp]]
_EXCHANGE_ID = re.compile(r"ex_[0-9a-f]{30}")


async def _overview(context: ConsoleContext) -> Response:
    if context.owner:
        return redirect(f"{ROOT}/exchanges")
    chosen, gateway = context.request.query_params.get("period", ""), context.gateway
    chosen = chosen if chosen in PERIODS else "24h"
    found = await gateway.read(lambda c: overview(c, gateway.registry, PERIODS[chosen]))
    return await context.page("overview", **found, periods=PERIODS, chosen=chosen)


async def _exchanges(context: ConsoleContext) -> Response:
    wanted = parse_request(Search, dict(context.request.query_params))
    if _EXCHANGE_ID.fullmatch(wanted.text.strip()):
        return redirect(f"{ROOT}/exchanges/{wanted.text.strip()}")
    found = await context.gateway.read(
        lambda c: exchanges.listing(c, wanted, context.owner, withheld=context.caller.is_admin)
    )
    filters = wanted.model_dump(exclude_defaults=True, exclude={"after"})
    return await context.page("exchanges", **found, wanted=wanted, filters=filters)


async def _exchange(context: ConsoleContext) -> Response:
    registry, wanted = context.gateway.registry, context.request.path_params["id"]
    found = await context.gateway.read(
        lambda c: exchanges.one_exchange(
            c, registry, wanted, context.owner, withheld=context.caller.is_admin
        )
    )
    if found is None:
        raise GatewayError(404, "not_found", "There is no such exchange. It may have expired.")
    return await context.page("exchange", exchange=found)


async def _check(context: ConsoleContext) -> Response:
    form = await read_form(context.gateway, context.request)
    await playground.start_check(context.gateway, context.request, context.caller, form)
    return redirect(f"{ROOT}/exchanges/{quote(context.request.path_params['id'])}")


async def _review(context: ConsoleContext) -> Response:
    context.caller.require_admin()
    gateway, after = context.gateway, context.request.query_params.get("after", "")
    admin = context.caller.is_admin
    found = await gateway.read(lambda c: review.queue(c, gateway.registry, after, withheld=admin))
    return await context.page("review", **found)


async def _mark(context: ConsoleContext) -> Response:
    context.caller.require_admin()
    gateway, wanted = context.gateway, context.request.path_params["id"]
    form = await read_form(gateway, context.request)
    screens = joined_screens(policy.screens for policy in gateway.policies.named.values())
    await gateway.read(lambda c: review.mark(c, gateway.registry, wanted, form, screens))
    return redirect(form.get("next", ""), f"{ROOT}/review")


async def _cases(context: ConsoleContext) -> Response:
    context.caller.require_admin()
    check, label = (context.request.query_params.get(name, "") for name in ("check", "label"))
    admin = context.caller.is_admin
    body = await context.gateway.read(lambda c: review.audit_file(c, check, label, withheld=admin))
    saved = {"content-disposition": f'attachment; filename="{quote(check)}-{quote(label)}.jsonl"'}
    return Response(body, headers=HEADERS | saved, media_type="application/jsonl")


async def _playground(context: ConsoleContext) -> Response:
    gateway, key = context.gateway, context.caller.key
    models = [*gateway.config.listed_models, *(gateway.monitor.models if key is None else ())]
    models = key.models if key and key.models is not None else models
    values: Json = {
        "models": list(filter(gateway.policies.serves, dict.fromkeys(models))),
        "reviser": playground.reviser_in(gateway),
    }
    if wanted := context.request.query_params.get("from"):
        read = partial(
            exchanges.one_exchange,
            registry=gateway.registry,
            exchange_id=wanted,
            owner=context.owner,
        )
        values["start"] = playground.starting_point(await gateway.read(read))
    return await context.page("playground", **values)


async def _chat(context: ConsoleContext) -> ASGIApp:
    route = playground.PlaygroundRoute(context.gateway, context.caller)
    return lambda _scope, receive, send: route(context.request.scope, receive, send)


def _computing(work: Callable[[Json], Any]) -> Handler:
    async def compute(context: ConsoleContext) -> Response:
        limits, headers = context.gateway.config.limits, dict(context.request.headers.raw)
        body = parse_object(
            await read_body(context.request.receive, headers, limits), headers, limits
        )
        return json_response(await asyncio.to_thread(work, body))

    return compute


_PAGES: dict[str, Handler] = {
    "": _overview,
    "/exchanges": _exchanges,
    "/exchanges/{id}": _exchange,
    "/review": _review,
    "/review/cases": _cases,
    "/playground": _playground,
}
_POSTS: dict[str, Handler] = {
    "/exchanges/{id}/check": _check,
    "/exchanges/{id}/review": _mark,
    "/api/chat": _chat,
    "/api/steps": _computing(playground.steps_of),
    "/api/diff": _computing(playground.word_diff),
}


def console_routes(gateway: Gateway) -> list[BaseRoute]:
    def visited(handler: Handler) -> Callable[[Request], Awaitable[ASGIApp]]:
        async def endpoint(request: Request) -> ASGIApp:
            try:
                return await handler(await ConsoleContext.of(gateway, request))
            except GatewayError as error:
                if "/api/" in request.url.path or "json" in request.headers.get("accept", ""):
                    raise
                if error.status == 401:
                    here = (
                        f"{request.url.path}?{request.url.query}" if request.method == "GET" else ""
                    )
                    return render("sign_in", 401, next=here)
                return render("error", error.status, problem=error.message)

        return endpoint

    return [
        *(Route(ROOT + path, visited(handler)) for path, handler in _PAGES.items()),
        *(
            Route(ROOT + path, visited(handler), methods=["POST"])
            for path, handler in _POSTS.items()
        ),
        Route(f"{ROOT}/sign-in", partial(sign_in, gateway), methods=["GET", "POST"]),
        Route(f"{ROOT}/sign-out", partial(sign_out, gateway), methods=["POST"]),
        Mount(f"{ROOT}/static", StaticFiles(directory=Path(__file__).with_name("static"))),
    ]
