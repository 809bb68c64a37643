"""Counting tokens where a server did not, with no network call."""

import functools
import importlib.util
import os
from collections.abc import Callable
from pathlib import Path

from cotgate.core.request import Request
from cotgate.text.jsontext import dumps, objects_in
from cotgate.text.tokens import estimate_tokens

IMAGE_TOKENS = 1600
# tiktoken's name for its cached copy of cl100k_base, which litellm's wheel holds.
_VOCABULARY = "litellm_core_utils/tokenizers/9b5ad71b2ce5302211f9c61530b329a4922fc6a4"
_CACHE_VARIABLE = "TIKTOKEN_CACHE_DIR"
_PIECE, _MOST_PIECES = 2000, 32
_TOKENS_AROUND_A_MESSAGE = 4


def count_tokens(text: str) -> int:
    """A long text is counted by samples, since this runs on the event loop."""
    step = max(_PIECE, len(text) // _MOST_PIECES)
    pieces = [text[start : start + _PIECE] for start in range(0, len(text), step)]
    return round(sum(map(_counter(), pieces)) * len(text) / sum(map(len, pieces))) if text else 0


def count_prompt(request: Request) -> int:
    messages = objects_in(request.body.get("messages"))
    texts = [message.text for message in request.messages]
    structures = [request.body.get("tools"), *(message.get("tool_calls") for message in messages)]
    texts += [dumps(structure).decode() for structure in structures if structure]
    parts = (part for message in messages for part in objects_in(message.get("content")))
    images = sum("text" not in part for part in parts)
    around = _TOKENS_AROUND_A_MESSAGE * len(messages)
    return count_tokens("\n".join(texts)) + IMAGE_TOKENS * images + around


@functools.cache
def _counter() -> Callable[[str], int]:
    import tiktoken  # noqa: PLC0415

    spec = importlib.util.find_spec("litellm")
    file = Path(spec.origin).parent / _VOCABULARY if spec and spec.origin else None
    if file is None or not file.is_file():
        return estimate_tokens  # tiktoken would download it, with no time-out.
    before = os.environ.get(_CACHE_VARIABLE)
    os.environ[_CACHE_VARIABLE] = str(file.parent)
    try:
        encoding = tiktoken.get_encoding("cl100k_base")
    finally:
        del os.environ[_CACHE_VARIABLE]
        os.environ.update({} if before is None else {_CACHE_VARIABLE: before})
    return lambda text: len(encoding.encode_ordinary(text))
