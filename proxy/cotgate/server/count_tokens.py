"""POST /v1/messages/count_tokens."""

from starlette.types import Receive, Scope, Send

from cotgate.access.meter import counted
from cotgate.core.token_count import count_prompt
from cotgate.protocols.messages.write_request import MessagesRequestWriter
from cotgate.runtime.gateway import Gateway
from cotgate.server.admission import admit
from cotgate.server.disconnects import DisconnectWatcher
from cotgate.server.json_responses import json_response
from cotgate.server.model_route import ModelRoute
from cotgate.server.relay import forward_response
from cotgate.upstreams.http import Upstream


class CountingRoute:
    """The upstream's own count if it speaks Messages, else an estimate that says it is one."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._route = ModelRoute(gateway, "messages")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        run = await self._route.open(scope, receive)
        flow, policy = run.flow, run.policy
        async with counted(run.access.meter):
            await admit(flow, policy)
            request, http = flow.exchange.request, flow.http
            target = self._gateway.router.pick(request.model)
            upstream = target.upstream
            if not isinstance(upstream, Upstream) or "messages" not in upstream.protocols:
                estimate = {"input_tokens": count_prompt(request), "estimated": True}
                await json_response(estimate)(scope, receive, send)
                return
            url = upstream.url_for("messages/count_tokens", http.query)
            body = MessagesRequestWriter.write(request.replace(model=target.name))
            async with (
                DisconnectWatcher(scope),
                await upstream.send("POST", url, http.request_headers, body) as response,
            ):
                ending = await forward_response(upstream, response, send)
            if ending is not None:
                await send({"type": "http.response.body", "body": ending})
