"""An upstream that costs almost nothing. A stream has `max_tokens` chunks, 5 ms apart.

A request may set their content with `opening` and `cycle`, and the `pause` between them.
"""

import asyncio
import json
import re
import sys

import uvloop

from cotgate.testing import DONE, chunk, completion

USAGE = {"prompt_tokens": 500, "completion_tokens": 100, "total_tokens": 600}
BODY = completion({"content": "word " * 100}, usage=USAGE)
HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: %s\r\n%s\r\n\r\n"
PLAIN = HEAD % (b"application/json", b"Content-Length: %d" % len(BODY)) + BODY
STREAM = HEAD % (b"text/event-stream", b"Transfer-Encoding: chunked")
PAUSE = 0.005
STREAMED = re.compile(rb'"stream": ?true')


def framed(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)


# LiteLLM ends a stream that repeats one chunk.
WORDS = (" word", " words", " wording")
THOUGHTS, ANSWERS = (
    [framed(chunk({field: word})) for word in WORDS] for field in ("reasoning_content", "content")
)


async def stream(writer: asyncio.StreamWriter, request: bytes) -> None:
    body = json.loads(request)
    opening = chunk({"role": "assistant", "content": body.get("opening")})
    writer.write(STREAM + framed(opening))
    cycle = [framed(chunk({"content": piece})) for piece in body.get("cycle", ())]
    for sent in range(body["max_tokens"]):
        await asyncio.sleep(body.get("pause", PAUSE))
        ordinary = (THOUGHTS if sent < body["max_tokens"] / 2 else ANSWERS)[sent % len(WORDS)]
        if writer.is_closing():
            raise ConnectionResetError
        writer.write(cycle[sent % len(cycle)] if cycle else ordinary)
    usage = chunk(None, usage=USAGE) if "stream_options" in body else b""
    writer.write(framed(chunk({}, "stop") + usage + DONE) + framed(b""))


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            length = re.search(rb"(?i)content-length: (\d+)", head)
            request = await reader.readexactly(int(length[1]) if length else 0)
            if STREAMED.search(request):
                await stream(writer, request)
            else:
                writer.write(PLAIN)
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def main(port: int) -> None:
    server = await asyncio.start_server(answer, "127.0.0.1", port, backlog=4096)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1])))
