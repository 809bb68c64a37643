"""Running Hugging Face models in the gateway's own process. They need the `models` extra."""

import asyncio
import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from cotgate.errors import is_installed

Result = TypeVar("Result")


@functools.cache
def has_local_models() -> bool:
    """Whether the `models` extra is installed."""
    return is_installed("transformers", "torch")


def require_local_models(user: str) -> None:
    """Raise ValueError, saying how to install it, unless the `models` extra is there.

    `user` names the feature that needs it, and begins the message.
    """
    if not has_local_models():
        raise ValueError(f"{user} needs the models extra: pip install '.[models]' in a clone.")


async def on_model_thread(work: Callable[..., Result], *arguments: Any) -> Result:
    """Run `work(*arguments)` on the one thread that all local models share, and return its result.

    Use it for every call to a local model or its tokenizer, so that the event loop stays free.
    """
    return await asyncio.get_running_loop().run_in_executor(_thread(), work, *arguments)


@functools.cache
def _thread() -> ThreadPoolExecutor:
    """One, since a tokenizer can't be shared and torch already uses every core."""
    return ThreadPoolExecutor(1, thread_name_prefix="cotgate-models")


def encodable(text: str) -> str:
    """The text with each lone surrogate replaced by "?", since a tokenizer refuses those."""
    return text.encode(errors="replace").decode()
