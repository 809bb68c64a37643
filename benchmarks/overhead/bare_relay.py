"""The least that starlette and aiohttp can do to relay a chat request: the baseline."""

import contextlib
import sys
from collections.abc import AsyncIterator

import aiohttp
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route


@contextlib.asynccontextmanager
async def lifespan(_app: Starlette) -> AsyncIterator[dict[str, object]]:
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        yield {"session": session, "url": f"{sys.argv[2]}/chat/completions"}


async def relay(request: Request) -> Response:
    headers = {"content-type": "application/json"}
    state = request.state
    reply = await state.session.post(state.url, data=await request.body(), headers=headers)
    if reply.content_type == "text/event-stream":
        return StreamingResponse(reply.content.iter_any(), media_type=reply.content_type)
    return Response(await reply.read(), reply.status, media_type=reply.content_type)


if __name__ == "__main__":
    routes = [Route("/v1/chat/completions", relay, methods=["POST"])]
    app = Starlette(routes=routes, lifespan=lifespan)
    uvicorn.run(app, port=int(sys.argv[1]), log_level="error", proxy_headers=False, ws="none")
