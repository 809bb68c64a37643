"""Asking a model to judge text, with its thinking off and its reply kept from the user."""

from collections.abc import Iterable

from cotgate.llm.bodies import without_thinking
from cotgate.llm.side_calls import SideClient
from cotgate.text.jsontext import Json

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
    """Ask a model one question, and return the text of its reply.

    `model` is any that the config can reach, or None for the checked one. It is asked at
    temperature 0 with its thinking off; one that must think gets more tokens than `max_tokens`.
    `examples` are prompts with their replies, shown as earlier turns. `purpose` is as for
    `client.complete`, and so are the errors.
    """
    model = model or client.model
    body: Json = {"messages": judge_messages(prompt, examples)}
    body |= await without_thinking(client, model, max_tokens, temperature=0)
    reply = await client.complete(body | ({"model": model} if model else {}), purpose=purpose)
    return reply.first.text.strip()


def judge_messages(prompt: str, examples: Iterable[tuple[str, str]]) -> list[dict[str, str]]:
    """The messages that `ask_judge` sends: each example as two turns, and then the prompt."""
    turns = [*(text for example in examples for text in example), prompt]
    return [{"role": _ROLES[place % 2], "content": text} for place, text in enumerate(turns)]


def excerpt(text: str, limit: int) -> str:
    """The text, shortened for a prompt to about `limit` characters if it is longer.

    The middle gives way to "[...]". More of the end is kept, since conclusions are there.
    """
    text = text.strip()
    return text if len(text) <= limit else f"{text[: limit // 4]} [...] {text[-limit * 3 // 4 :]}"
