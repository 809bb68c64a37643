"""POST /cotgate/{stage}/preview: what a stage would make of a request, without the reply."""

from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route

from cotgate.access.meter import counted
from cotgate.core.exchange import Exchange
from cotgate.core.request import Request
from cotgate.core.users import users_of
from cotgate.errors import GatewayError
from cotgate.plugin.flow import Flow
from cotgate.plugin.stages import Preview, StageSpec
from cotgate.policy.chain import ConfiguredStage
from cotgate.runtime.gateway import Gateway
from cotgate.runtime.request_run import RequestRun
from cotgate.server.admission import admit, require_one_model
from cotgate.server.disconnects import DisconnectWatcher
from cotgate.server.incoming import http_context_to_model, read_call
from cotgate.server.json_responses import json_response
from cotgate.server.model_route import stage_options
from cotgate.telemetry.logs import current_exchange
from cotgate.text.jsontext import Json


def preview_route(gateway: Gateway, spec: StageSpec, preview: Preview) -> Route:
    async def show(incoming: HttpRequest) -> Response:
        caller, body = await read_call(incoming, gateway)
        request, options = _read(spec, body)
        require_one_model(dict(request.body), incoming.scope, caller, gateway.policies)
        policy = gateway.policies.select(caller.key, request.model)
        if policy.blocks and not caller.reads_all:
            message = f'A preview could carry text past the stages of the policy "{policy.name}".'
            raise GatewayError(403, "route_not_allowed", message)
        own = (
            x.stage
            for x in policy.chain
            if isinstance(x, ConfiguredStage) and x.name == spec.name and not x.shadow
        )
        stage = next(own, None) or spec.build(spec.settings())
        exchange = Exchange(request, origin="on_demand", users=users_of(body))
        current_exchange.set(exchange)
        flow = Flow(
            exchange, http_context_to_model(gateway, incoming.scope, caller, request.model), options
        )
        run = RequestRun(gateway, flow, policy, caller, preview=True)
        span = gateway.tracing.start_exchange(exchange, flow.http.request_headers)
        try:
            async with (
                counted(run.access.meter),
                DisconnectWatcher(incoming.scope),
            ):
                await admit(flow, policy)
                return json_response(await preview(stage, flow, exchange.request))
        except GatewayError as error:
            exchange.status, exchange.error = error.status, error.code
            raise
        finally:
            await run.finish_preview(span)

    return Route(f"/cotgate/{spec.name}/preview", show, methods=["POST"])


def _read(spec: StageSpec, body: Json) -> tuple[Request, Json]:
    """The stage's options stand where a chat request has them, or else at the top level."""
    if "cotgate" in body:
        return Request(body).without("cotgate"), stage_options(body)
    names = [name for name in spec.options.model_fields if name in body] if spec.options else []
    options = body.get(spec.name) or {name: body[name] for name in names}
    return Request(body).without(spec.name, *names), {spec.name: options}
