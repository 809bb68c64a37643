"""Charging a key for a relayed call, whose reply the gateway does not decode."""

import contextlib
import re
from collections.abc import AsyncIterator, Callable

from cotgate.access.meter import Meter
from cotgate.errors import GatewayError
from cotgate.pipeline.counting import count_tokens
from cotgate.pipeline.request import Request
from cotgate.text.jsontext import Json, dumps
from cotgate.text.tokens import Tokens
from cotgate.upstreams.charges import need_of
from cotgate.upstreams.routing import Target

_TAIL_BYTES = 4096
_COUNT = re.compile(rb'"(prompt|input|completion|output|total)_tokens": ?(\d{1,9})\b')
_TEXT = re.compile(rb'"text": ?"((?:[^"\\]++|\\.)*+)')


class Tally:
    """`limit` is the most output that the key can still pay for, where that is little."""

    def __init__(self, limit: int | None) -> None:
        self.limit = limit
        self.refused = False
        self._tail = b""
        self._output = 0

    def see(self, chunk: bytes) -> None:
        self._tail = (self._tail + chunk)[-_TAIL_BYTES:]
        self._output += sum(-(-len(text) // 4) for text in _TEXT.findall(chunk))

    def usage(self, count_input: Callable[[], int]) -> Tokens:
        counts = {name.decode(): int(count) for name, count in _COUNT.findall(self._tail)}
        if self.refused:
            return Tokens()
        if not counts:
            return Tokens(count_input(), self._output, estimated=True)
        output = counts.get("completion", counts.get("output", 0))
        return Tokens(counts.get("prompt", counts.get("input", counts.get("total", 0))), output)


@contextlib.asynccontextmanager
async def charged(
    meter: Meter | None, route: str, body: Json, target: Target
) -> AsyncIterator[Tally | None]:
    if meter is None or not body:
        yield None
        return
    raw = dumps(body)
    need = need_of(meter, Request(body, raw), target)
    prompts = body.get("prompt")
    several = (
        len(prompts) if isinstance(prompts, list) and prompts and type(prompts[0]) is not int else 1
    )
    need.choices *= several
    need.output = need.output if route == "completions" else 0
    hold = await meter.reserve(need)
    tally = Tally(hold.limit)
    try:
        yield tally
    except GatewayError as error:
        tally.refused = error.code == "upstream_unreachable"
        raise
    finally:
        meter.settle(hold, tally.usage(lambda: count_tokens(raw.decode())))
