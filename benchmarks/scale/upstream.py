"""A planted model that uses its steps, served with no limit on its capacity.

Every reply takes the same time. A request's `mishap` is `error` for a 500, or `cut` for a stream
that breaks off. One with `says` gets that `text` and `reasoning`, streamed in pieces of `piece`.
"""

import asyncio
import json
import sys
from typing import Any

import uvloop
from aiohttp import web

from benchmarks.scale.workload import puzzle_in
from cotgate.testing import Script, chunk
from tests import planted


def script_for(body: dict[str, Any]) -> Script:
    if body.get("mishap") == "error":
        return Script.json({"error": {"message": "The model fell over."}}, 500)
    if "says" in body and "max_tokens" in body:  # A probe, and this model ignores its steps.
        return Script.saying(body, body["says"]["text"].split()[-1])
    if says := body.get("says"):
        text, step = says["text"], says.get("piece") or len(says["text"])
        pieces = [text[start : start + step] for start in range(0, len(text), step)]
        return Script.saying(body, pieces, says.get("reasoning", ""))
    puzzle = puzzle_in(body)
    script = planted.Server(planted.computes, puzzle)(body)
    first, *rest = script.pieces
    if first == chunk({"role": "assistant", "reasoning_content": puzzle.trace}):
        steps = [chunk({"reasoning_content": f"{step} "}) for step in puzzle.steps]
        script.pieces = [chunk({"role": "assistant"}), *steps, *rest]
        if body.get("mishap") == "cut":
            script.pieces, script.cut = script.pieces[: len(steps) // 2], True
    return script


async def serve(port: int, reply_seconds: float) -> None:
    async def answer(request: web.BaseRequest) -> web.StreamResponse:
        if request.method != "POST" or not request.path.endswith("/chat/completions"):
            return web.Response(status=404)
        script = script_for(json.loads(await request.content.read()))
        pieces = list(script.pieces)
        if len(pieces) == 1:
            await asyncio.sleep(reply_seconds)
            return web.Response(
                body=pieces[0], status=script.status, content_type=script.content_type
            )
        response = web.StreamResponse(headers={"Content-Type": script.content_type})
        await response.prepare(request)
        for piece in pieces:
            await asyncio.sleep(reply_seconds / len(pieces))
            await response.write(piece)
        if script.cut and request.transport:
            request.transport.close()
        return response

    runner = web.ServerRunner(web.Server(answer, handler_cancellation=True, access_log=None))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port, backlog=4096).start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1]), float(sys.argv[2])))
