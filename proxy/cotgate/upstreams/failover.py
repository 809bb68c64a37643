"""Trying other replicas, the same one again, and fallbacks, until a reply has begun."""

import asyncio
import contextlib
import email.utils
import math
import random
import time
from contextlib import aclosing

from cotgate.access.meter import Meter
from cotgate.config.schema import Limits
from cotgate.core.events import Event, Events
from cotgate.core.flow import FlowState
from cotgate.core.request import Request
from cotgate.errors import GatewayError, drop_frames
from cotgate.upstreams.call import UpstreamCall
from cotgate.upstreams.routing import Router

LONGEST_WAIT = 30.0
_FIRST_BACKOFF = 0.25
_MOST_COMMENTS = 4096
_TRANSIENT_CODES = (
    "upstream_unreachable",
    "upstream_timeout",
    "upstream_cut",
    "upstream_invalid_reply",
)


def call_model(
    router: Router, limits: Limits, flow: FlowState, request: Request, meter: Meter | None
) -> Events:
    target = router.resolve(request.model)
    settings = target.settings
    if settings.retries or settings.fallbacks or len(settings.upstream) > 1:
        return _first_to_answer(router, limits, flow, request, meter)
    return UpstreamCall(target, limits, flow, request, meter).events()


async def _first_to_answer(
    router: Router, limits: Limits, flow: FlowState, request: Request, meter: Meter | None
) -> Events:
    http, streaming = flow.http, flow.http.streaming
    failure: GatewayError | None = None
    for model in [request.model, *router.resolve(request.model).settings.fallbacks]:
        settings = router.resolve(model).settings
        asked = request if model == request.model else request.replace(model=model)
        not_before: dict[str, float] = {}
        for tries in range(max(1, len(settings.upstream)) + settings.retries):
            target = router.pick(model, not_before)
            wait = not_before.get(target.upstream.name, 0) - time.monotonic()
            if wait > LONGEST_WAIT:
                break
            await asyncio.sleep(max(0, wait))
            async with aclosing(
                UpstreamCall(target, limits, flow, asked, meter).events()
            ) as events:
                try:
                    opening = await _opening(events)
                except GatewayError as error:
                    if failure and not error.code.startswith("upstream_"):
                        break  # This model can't take the request, which is not why it failed.
                    if not is_transient(error):
                        raise
                    failure = error
                    drop_frames(error)
                else:
                    for event in opening:
                        yield event
                    async for event in events:
                        yield event
                    return
            backoff = min(8, _FIRST_BACKOFF * 2**tries) * random.uniform(1, 1.5)
            not_before[target.upstream.name] = time.monotonic() + max(backoff, retry_after(failure))
            router.cool(model, target, retry_after(failure))
            http.streaming, http.reply_headers = streaming, []
    assert failure is not None, "the first try answers or fails"
    raise failure


async def _opening(events: Events) -> list[Event]:
    """Up to the first event that is more than a keep-alive comment."""
    opening = []
    async for event in events:
        opening.append(event)
        if (
            not (event.source and event.source.raw.startswith(b":"))
            or len(opening) > _MOST_COMMENTS
        ):
            break
    return opening


def is_transient(error: GatewayError) -> bool:
    """An error under HTTP 200 is a server's way to say that it broke down."""
    own = error.code == "upstream_error" and (
        error.status in (200, 408, 429) or error.status >= 500
    )
    return own or error.code in _TRANSIENT_CODES


def retry_after(error: GatewayError) -> float:
    """The seconds that an upstream asked us to wait, given as a number or as a date."""
    headers = dict(error.headers)
    # The order is that of OpenAI's SDK.
    for name, in_a_second in ((b"retry-after-ms", 1000), (b"retry-after", 1)):
        with contextlib.suppress(ValueError):
            if math.isfinite(wait := float(headers.get(name, b""))):
                return max(0.0, wait / in_a_second)
    given = headers.get(b"retry-after", b"").decode("latin-1")
    with contextlib.suppress(ValueError, OverflowError):
        return max(0.0, email.utils.parsedate_to_datetime(given).timestamp() - time.time())
    return 0.0
