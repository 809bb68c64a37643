"""Entailment from a local cross-encoder, off the event loop. It needs the `models` extra."""

import functools
import importlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from cotgate.llm.local_models import encodable, on_model_thread, require_local_models

DEFAULT_NLI_MODEL = "cross-encoder/nli-deberta-v3-xsmall"
"""The Hugging Face name of the cross-encoder that `Nli` loads unless it is given another."""


class Entailment(NamedTuple):
    """How likely a premise entails or contradicts a hypothesis. What is left of 1 is neutral."""

    entails: float
    contradicts: float


class Nli:
    """A local model of natural language inference, which says whether one text entails another.

    `model` is a name on Hugging Face or a folder, and is loaded on first use. Raises ValueError at
    once if the `models` extra is not installed.
    """

    def __init__(self, model: str = DEFAULT_NLI_MODEL) -> None:
        require_local_models("local NLI")
        self._model = model

    async def score(self, pairs: Sequence[tuple[str, str]]) -> list[Entailment]:
        """The probabilities `entails` and `contradicts` for each pair of premise and hypothesis.

        It runs off the event loop. A pair that is too long for the model is truncated.
        """
        return await on_model_thread(self._score, pairs)

    def _score(self, pairs: Sequence[tuple[str, str]]) -> list[Entailment]:
        inputs = [{"text": encodable(a), "text_pair": encodable(b)} for a, b in pairs]
        results = _classifier(self._model)(inputs, top_k=None, truncation=True)
        named = [{item["label"].lower(): item["score"] for item in found} for found in results]
        return [Entailment(scores["entailment"], scores["contradiction"]) for scores in named]


@functools.lru_cache(maxsize=2)
def _classifier(model: str) -> Any:
    return importlib.import_module("transformers").pipeline("text-classification", model=model)
