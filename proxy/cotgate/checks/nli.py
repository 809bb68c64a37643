"""Entailment from a local cross-encoder, off the event loop. It needs the `models` extra."""

import asyncio
import functools
import importlib
import importlib.util
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

DEFAULT_NLI_MODEL = "cross-encoder/nli-deberta-v3-xsmall"


class Entailment(NamedTuple):
    """Probabilities; the rest is neutral."""

    entails: float
    contradicts: float


class Nli:
    """Loads its model on first use. Raises ValueError at once if the extra is not installed."""

    def __init__(self, model: str = DEFAULT_NLI_MODEL) -> None:
        if not all(map(importlib.util.find_spec, ("transformers", "torch"))):
            raise ValueError(
                "local NLI needs the models extra: pip install '.[models]' in a clone."
            )
        self._model = model

    async def score(self, pairs: Sequence[tuple[str, str]]) -> list[Entailment]:
        """For each (premise, hypothesis)."""
        return await asyncio.get_running_loop().run_in_executor(_thread(), self._score, pairs)

    def _score(self, pairs: Sequence[tuple[str, str]]) -> list[Entailment]:
        inputs = [{"text": _encodable(a), "text_pair": _encodable(b)} for a, b in pairs]
        results = _classifier(self._model)(inputs, top_k=None, truncation=True)
        named = [{item["label"].lower(): item["score"] for item in found} for found in results]
        return [Entailment(scores["entailment"], scores["contradiction"]) for scores in named]


@functools.cache
def _thread() -> ThreadPoolExecutor:
    """One, since a tokenizer can't be shared and torch already uses every core."""
    return ThreadPoolExecutor(1, thread_name_prefix="cotgate-nli")


@functools.lru_cache(maxsize=2)
def _classifier(model: str) -> Any:
    return importlib.import_module("transformers").pipeline("text-classification", model=model)


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
