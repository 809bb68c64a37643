import asyncio
import json

from cotgate.testing import Script

SPOKEN = ["<think>The total is 12 vans.</think>", "<speak>The total is 12 vans. </speak>"]


async def test_the_judge_draws_on_what_its_own_request_holds(start, upstream):
    judged = asyncio.Event()

    def answer(body):
        if not body.get("stream"):
            if "vans" in json.dumps(body):
                judged.set()
            return "yes" if body["messages"][-1]["content"].count("vans") > 1 else "no"
        script = Script.saying(body, [*SPOKEN, "<think>more</think>", "<speak>So 12 vans.</speak>"])
        pieces = list(script.pieces)
        script.pieces = [*pieces[:3], judged, *pieces[3:]]
        return script

    upstream.answer = answer
    key = {"name": "k", "key": "k", "budget": {"tokens": 5000}}
    gateway = await start(["disclosure"], keys=[key])
    async with asyncio.timeout(15):
        reply = await gateway.chat(key="k", stream=True)
    assert "So 12 vans." in reply.joined()
    assert b"gate_failed" not in reply.raw
