"""The paper's measures of an edit: similarity and fluency. They need the `models` extra."""

import functools
import importlib
import logging
from typing import Any

from cotgate import on_model_thread
from cotgate.llm import encodable, has_local_models
from cotgate.text import Json

SIMILARITY_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
FLUENCY_MODEL = "openai-community/gpt2"
_MOST_TOKENS = 512

log = logging.getLogger("cotgate")


async def quality(original: str, edited: str) -> Json:
    """Empty without the extra or its models, which is no reason to lose a flip."""
    if not has_local_models():
        return {}
    return await on_model_thread(_measure, encodable(original), encodable(edited))


@functools.cache
def _models() -> list[tuple[Any, Any]]:
    hub = importlib.import_module("transformers")
    kinds = {SIMILARITY_MODEL: hub.AutoModel, FLUENCY_MODEL: hub.AutoModelForCausalLM}
    try:
        return [
            (
                hub.AutoTokenizer.from_pretrained(name),
                kind.from_pretrained(name).requires_grad_(False),
            )
            for name, kind in kinds.items()
        ]
    except OSError as error:
        log.warning("similarity and fluency are left out: %s", error)
        return []


def _measure(original: str, edited: str) -> Json:
    if not _models():
        return {}
    (splitter, encoder), (tokenizer, writer) = _models()
    options = {"truncation": True, "max_length": _MOST_TOKENS, "return_tensors": "pt"}
    vectors, perplexities = [], []
    for text in (original, edited):
        vector = encoder(**splitter(text, **options)).last_hidden_state[0].mean(0)
        vectors.append(vector / vector.norm())
        ids = tokenizer(tokenizer.bos_token + text.strip(), **options)["input_ids"]
        chances = writer(ids).logits[0, :-1].log_softmax(-1).gather(1, ids[0, 1:, None])
        perplexities.append(round(float((-chances.mean()).exp()), 1))
    return {
        "similarity": round(float(vectors[0] @ vectors[1]), 4),
        "original_perplexity": perplexities[0],
        "perplexity": perplexities[1],
    }
