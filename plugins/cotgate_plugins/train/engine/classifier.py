"""Fine-tuning an encoder to classify, and asking it."""

from collections.abc import Sequence
from pathlib import Path

import torch
import transformers

from cotgate.text import Json
from cotgate_plugins.train.engine import loading, running
from cotgate_plugins.train.pairs import Labelled
from cotgate_plugins.train.settings import AugmentSettings


class Classifier:
    """Texts are cut to `max_length`, and the saved tokenizer cuts them in the same place."""

    def __init__(self, base: str, labels: Sequence[str], settings: AugmentSettings) -> None:
        self._base = base
        self._labels = list(labels)
        self._settings = settings
        self._tokenizer = loading.pretrained(transformers.AutoTokenizer, base)
        self._tokenizer.pad_token = self._tokenizer.pad_token or self._tokenizer.eos_token
        self.max_length: int = min(settings.max_length, self._tokenizer.model_max_length)
        self._tokenizer.model_max_length = self.max_length

    def is_too_long(self, text: str) -> bool:
        return len(self._tokenizer(text)["input_ids"]) > self.max_length

    def train(
        self, phase: str, rows: Sequence[Labelled], steps: int, checkpoints: Path, out: Path
    ) -> list[Json]:
        settings, tokenizer = self._settings, self._tokenizer
        transformers.set_seed(settings.seed)
        model = loading.load(
            transformers.AutoModelForSequenceClassification,
            self._base,
            rounded=False,
            id2label=dict(enumerate(self._labels)),
            label2id={label: number for number, label in enumerate(self._labels)},
            pad_token_id=tokenizer.pad_token_id,
            problem_type="single_label_classification",
            ignore_mismatched_sizes=True,
        )
        config = transformers.TrainingArguments(
            **running.arguments(self._base, checkpoints, settings.seed),
            per_device_train_batch_size=settings.batch_size,
            learning_rate=settings.learning_rate,
            max_steps=steps,
        )
        encoded = [
            {**tokenizer(text, truncation=True), "labels": self._labels.index(label)}
            for text, label in rows
        ]
        collate = transformers.DataCollatorWithPadding(tokenizer)
        history = running.run(phase, transformers.Trainer(model, config, collate, encoded))
        loading.save(model, tokenizer, out)
        return history

    def decide(self, trained: Path, texts: Sequence[str]) -> dict[str, str]:
        """Each text's label."""
        kind = transformers.AutoModelForSequenceClassification
        model = loading.load(kind, str(trained), rounded=False).eval()
        order, size = sorted(dict.fromkeys(texts), key=len), self._settings.batch_size
        decided: dict[str, str] = {}
        for batch in (order[start : start + size] for start in range(0, len(order), size)):
            inputs = self._tokenizer(batch, truncation=True, padding=True, return_tensors="pt")
            with torch.no_grad():
                numbers = model(**inputs.to(model.device)).logits.argmax(-1).tolist()
            decided |= zip(batch, (self._labels[number] for number in numbers), strict=True)
        return decided
