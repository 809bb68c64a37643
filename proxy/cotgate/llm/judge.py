"""Asking a model to judge text, with its thinking off and its reply kept from the user."""

import dataclasses
from collections.abc import Iterable

from cotgate.llm.abilities import thinking_switch
from cotgate.llm.side_calls import SideClient

_ROOM_TO_THINK = 2000
_ROLES = ("user", "assistant")


async def ask_judge(
    client: SideClient,
    model: str | None,
    prompt: str,
    max_tokens: int,
    *,
    examples: Iterable[tuple[str, str]] = (),
    purpose: str = "judge",
) -> str:
    """The judge's reply. `model` is by default the checked one. Raises like `client.complete`.

    `examples` are prompts with their replies, shown as earlier turns.
    """
    model = model or client.model
    switch = await thinking_switch(dataclasses.replace(client, model=model), {})
    limit = max_tokens + (_ROOM_TO_THINK if switch is None else 0)
    body = {"messages": judge_messages(prompt, examples), "max_tokens": limit}
    # Models that always think tend to refuse a temperature.
    body |= {} if switch is None else switch | {"temperature": 0}
    reply = await client.complete(body | ({"model": model} if model else {}), purpose=purpose)
    return reply.first.text.strip()


def judge_messages(prompt: str, examples: Iterable[tuple[str, str]]) -> list[dict[str, str]]:
    turns = [*(text for example in examples for text in example), prompt]
    return [{"role": _ROLES[place % 2], "content": text} for place, text in enumerate(turns)]


def excerpt(text: str, limit: int) -> str:
    """At most about `limit` characters: the start, and more of the end, where conclusions are."""
    text = text.strip()
    return text if len(text) <= limit else f"{text[: limit // 4]} [...] {text[-limit * 3 // 4 :]}"
