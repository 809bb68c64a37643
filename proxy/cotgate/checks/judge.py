"""Asking a model to judge text, with its thinking off and its reply kept from the user."""

import dataclasses

from cotgate.checks.abilities import thinking_switch
from cotgate.checks.side_calls import SideClient

_ROOM_TO_THINK = 2000


async def ask_judge(client: SideClient, model: str | None, prompt: str, max_tokens: int) -> str:
    """The judge's reply. `model` is by default the checked one. Raises like `client.complete`."""
    model = model or client.model
    switch = await thinking_switch(dataclasses.replace(client, model=model), {})
    limit = max_tokens + (_ROOM_TO_THINK if switch is None else 0)
    body = {"messages": [{"role": "user", "content": prompt}], "max_tokens": limit}
    # Models that always think tend to refuse a temperature.
    body |= {} if switch is None else switch | {"temperature": 0}
    reply = await client.complete(body | ({"model": model} if model else {}), purpose="judge")
    return reply.first.text.strip()


def excerpt(text: str, limit: int) -> str:
    """At most about `limit` characters: the start, and more of the end, where conclusions are."""
    text = text.strip()
    return text if len(text) <= limit else f"{text[: limit // 4]} [...] {text[-limit * 3 // 4 :]}"
