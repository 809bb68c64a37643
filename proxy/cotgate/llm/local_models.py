"""Running Hugging Face models in the gateway's own process. They need the `models` extra."""

import asyncio
import functools
import importlib.util
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")


@functools.cache
def has_local_models() -> bool:
    return all(map(importlib.util.find_spec, ("transformers", "torch")))


def require_local_models(user: str) -> None:
    if not has_local_models():
        raise ValueError(f"{user} needs the models extra: pip install '.[models]' in a clone.")


async def on_model_thread(work: Callable[..., Result], *arguments: Any) -> Result:
    return await asyncio.get_running_loop().run_in_executor(_thread(), work, *arguments)


@functools.cache
def _thread() -> ThreadPoolExecutor:
    """One, since a tokenizer can't be shared and torch already uses every core."""
    return ThreadPoolExecutor(1, thread_name_prefix="cotgate-models")


def encodable(text: str) -> str:
    """A tokenizer refuses half an emoji."""
    return text.encode(errors="replace").decode()
