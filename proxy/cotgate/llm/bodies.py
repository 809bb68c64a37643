"""The request bodies that several checks send alike."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from cotgate.llm.abilities import thinking_switch
from cotgate.llm.side_calls import SideClient
from cotgate.text.jsontext import Json

_ROOM_TO_THINK = 2000
_NOT_REPEATED = frozenset("model stream stream_options n logprobs top_logprobs seed store".split())


def repeatable(request: Mapping[str, Any], *also: str) -> Json:
    """A copy of an app's request body, fit to be sent again as a side call.

    It lacks the model, the seed, `n`, `store`, the fields for streaming and logprobs, and those
    named in `also`. All else stays, tools included.
    """
    dropped = _NOT_REPEATED.union(also)
    return {name: value for name, value in request.items() if name not in dropped}


async def without_thinking(
    client: SideClient, model: str, max_tokens: int, **sampling: float
) -> Json:
    """The fields of a body that ask `model` for an answer of `max_tokens`, with its thinking off.

    A model whose thinking can't be turned off gets 2,000 more tokens. It does not get `sampling`,
    since such models tend to refuse a temperature. Finding out which kind it is may cost a call.
    """
    switch = await thinking_switch(dataclasses.replace(client, model=model), {})
    if switch is None:
        return {"max_tokens": max_tokens + _ROOM_TO_THINK}
    return {"max_tokens": max_tokens} | switch | sampling
