"""A relay between the gateway and the server, which notes each prompt and steers the model."""

import contextlib
import json
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from aiohttp import web

from benchmarks.templates.families import Family
from benchmarks.templates.servers import CHAT, Json, RefusedError, Server
from benchmarks.templates.steering import next_words
from cotgate_plugins.demo.processes import claim_port

_PROMPT_TOKENS = re.compile(r'"(?:prompt_tokens|tokens_evaluated)": ?(\d+)')


@dataclass
class Recorder:
    """A call on which the model wrote has its `prompt`. With `chat_only`, raw routes get 404."""

    server: Server
    family: Family
    steers: bool
    chat_only: bool = False
    calls: list[Json] = field(default_factory=list)

    def take(self) -> list[Json]:
        calls, self.calls = self.calls, []
        return calls

    @contextlib.asynccontextmanager
    async def listening(self) -> AsyncIterator[str]:
        app, port = web.Application(), claim_port(0)
        app.router.add_route("*", "/{path:.*}", self._relay)
        runner = web.AppRunner(app)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", port).start()
            yield f"http://127.0.0.1:{port}"
        finally:
            await runner.cleanup()

    async def _relay(self, request: web.Request) -> web.Response:
        body = json.loads(await request.read() or "null")
        call: Json = {"path": request.path, "request": body}
        self.calls.append(call)
        if request.path.endswith("render") or request.path.startswith("/inference/"):
            # vLLM serves these only for the benchmark's sake. By default it refuses them.
            return web.json_response({"error": {"message": "Disabled."}}, status=403)
        if self.chat_only and request.path != CHAT and request.path in self.server.generating:
            return web.json_response({"error": {"message": "Not found."}}, status=404)
        if request.path in self.server.generating and not body.get("_debug_render_only"):
            # The server refuses the request itself as well, and the gateway gets that error.
            with contextlib.suppress(RefusedError):
                call["prompt"], call["tokens"] = await self.server.prompt(request.path, body)
                if self.steers:
                    call["steered"] = next_words(self.family, call["prompt"])
                    body = body | await self.server.steering(call["steered"])
        url = self.server.url + request.path_qs
        async with self.server.session.request(request.method, url, json=body) as reply:
            call |= {"status": reply.status, "reply": await reply.text()}
        if call.get("tokens") and (counted := _PROMPT_TOKENS.search(call["reply"])):
            call["miscounted"] = int(counted[1]) != call["tokens"]
        return web.Response(
            text=call["reply"], status=reply.status, content_type=reply.content_type
        )
