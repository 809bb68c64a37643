"""A reply that stands still times out, whatever keeps its connection open."""

import asyncio
import itertools

from cotgate.testing import Script, chunk, completion
from tests.clients import CLIENTS, request_in

STREAM, JSON = "text/event-stream", "application/json"
KEEP_ALIVES = {
    "comment": (STREAM, [b": keep-alive\n\n"]),
    "comment line": (STREAM, [b": PROCESSING\r\n"]),
    "endless comment": (STREAM, [b":"]),
    "blank line": (STREAM, [b"\n"]),
    "ping": (STREAM, [b'event: ping\ndata: {"type": "ping"}\n\n']),
    "ping in pieces": (STREAM, [b"eve", b"nt: ping\nda", b'ta: {"type":', b' "ping"}\n\n']),
    "empty chunk": (STREAM, [chunk({"content": ""})]),
    "white space": (JSON, [b" \n"]),
    "comment before JSON": (JSON, [b": keep-alive\n\n"]),
}


def paced(pieces):
    return itertools.chain.from_iterable((piece, 0.04) for piece in pieces)


async def test_keep_alives_do_not_put_off_the_time_out(start, upstream):
    def answer(body):
        kind, pieces = KEEP_ALIVES[body["model"]]
        opening = [chunk({"content": "Hel"})] if kind == STREAM and body.get("stream") else []
        return Script(paced(itertools.chain(opening, itertools.cycle(pieces))), content_type=kind)

    upstream.answer = answer
    gateway = await start(upstreams={"u": {"url": upstream.url, "read_timeout": 0.2}})
    cases = itertools.product(CLIENTS, KEEP_ALIVES, (True, False))
    requests = [request_in(protocol, model=name, stream=s) for protocol, name, s in cases]
    requests.append(("/v1/completions", {"model": "comment", "prompt": "Hi", "stream": True}))
    replies = await asyncio.gather(*(gateway.send("POST", *request) for request in requests))
    ended = zip(requests, replies, strict=True)
    assert [request for request, reply in ended if b"(read_timeout)" not in reply.raw] == []


async def test_a_plain_reply_that_trickles_in_is_waited_for(start, upstream):
    raw = completion({"content": "Hello: " * 30})
    pieces = [raw[start : start + 16] for start in range(0, len(raw), 16)]
    upstream.answer = Script(paced(pieces), content_type=JSON)
    gateway = await start(upstreams={"u": {"url": upstream.url, "read_timeout": 0.6}})
    assert (await gateway.chat()).raw == raw
