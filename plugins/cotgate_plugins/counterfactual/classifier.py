"""A Hugging Face classifier as the explained model."""

import functools
import importlib
from dataclasses import dataclass, field
from typing import Any, Self

from cotgate import StopCheck, on_model_thread
from cotgate.llm import encodable
from cotgate.text import Json, normalise, pattern_matches
from cotgate_plugins.counterfactual.subject import Subject


@functools.lru_cache(maxsize=2)
def _load(name: str) -> tuple[Any, Any]:
    transformers = importlib.import_module("transformers")
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name)
    return transformers.AutoTokenizer.from_pretrained(name), model.eval().requires_grad_(False)


@dataclass
class Classifier:
    """It reads the whole message, or the one or two groups of `input_pattern` in it."""

    name: str
    subject: Subject
    input_pattern: str | None
    labels: list[str]
    probes: list[Json] = field(default_factory=list)

    @classmethod
    async def load(
        cls, name: str, subject: Subject, pattern: str | None, labels: list[str]
    ) -> Self:
        """Its own labels take the spelling of the policy's."""
        _, model = await on_model_thread(_load, name)
        spelt = {normalise(label): label for label in labels}
        own = [label for _, label in sorted(model.config.id2label.items())]
        if spelt and set(spelt) != set(map(normalise, own)):
            raise StopCheck("unknown_label", f"The classifier's labels are: {', '.join(own)}.")
        return cls(name, subject, pattern, [spelt.get(normalise(label), label) for label in own])

    async def decide(self, text: str) -> str | None:
        chances = await on_model_thread(self._chances, text)
        decision = max(chances, key=chances.__getitem__) if chances else None
        self.probes.append({"text": text, "decision": decision, "chances": chances})
        return decision

    async def confidence(self, text: str, label: str, *, cheaply: bool = False) -> float:
        return (await on_model_thread(self._chances, text)).get(label, 0.0)

    async def gradients(self, text: str, label: str) -> dict[str, float]:
        """Gradient times input, summed over each word's pieces and occurrences."""
        return await on_model_thread(self._gradients, text, label)

    def _inputs(self, text: str) -> list[str]:
        whole = encodable(self.subject.message_text(text))
        found = next(pattern_matches(self.input_pattern or r"(?s).*", whole), None)
        return [group or "" for group in found.groups()[:2] or [found[0]]] if found else []

    def _chances(self, text: str) -> dict[str, float]:
        tokenizer, model = _load(self.name)
        if not (inputs := self._inputs(text)):
            return {}
        logits = model(**tokenizer(*inputs, truncation=True, return_tensors="pt")).logits[0]
        return dict(zip(self.labels, logits.softmax(-1).tolist(), strict=True))

    def _gradients(self, text: str, label: str) -> dict[str, float]:
        (tokenizer, model), inputs = _load(self.name), self._inputs(text)
        if not inputs:
            return {}
        encoded = tokenizer(*inputs, truncation=True, return_tensors="pt")
        embedded = model.get_input_embeddings()(encoded["input_ids"]).requires_grad_()
        rest = {name: value for name, value in encoded.items() if name != "input_ids"}
        model(inputs_embeds=embedded, **rest).logits[0, self.labels.index(label)].backward()
        pieces = (embedded.grad * embedded).sum(-1)[0].tolist()
        scores: dict[str, float] = {}
        for score, side, word in zip(
            pieces, encoded.sequence_ids(), encoded.word_ids(), strict=True
        ):
            if word is not None:
                start, end = encoded.word_to_chars(word, sequence_index=side)
                written = inputs[side][start:end].strip()
                scores[written] = scores.get(written, 0.0) + score
        # The sign of this product is too noisy to say which way a word pulls.
        return {word: abs(score) for word, score in scores.items() if word in text}
