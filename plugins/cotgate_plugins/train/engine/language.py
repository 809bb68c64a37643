"""SFT and GRPO, and trying a language model on held-out rows."""

import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import datasets
import peft
import torch
import transformers
import trl

from cotgate.errors import ConfigError
from cotgate.text import Json
from cotgate_plugins.train.engine import loading, running
from cotgate_plugins.train.engine.chat import Chat, Encoded, Written
from cotgate_plugins.train.examples import Example
from cotgate_plugins.train.settings import InterleaveSettings, LanguageSettings

_NOT_LEARNT = -100
_TOKENS_AT_ONCE = 16_384


def fine_tune(
    base: str,
    chat: Chat,
    rows: Sequence[Encoded],
    settings: LanguageSettings,
    checkpoints: Path,
    out: Path,
) -> list[Json]:
    """Not with TRL's SFTTrainer: on a CPU that also works out logits for every prompt token."""
    config = transformers.TrainingArguments(
        **_arguments(base, settings, checkpoints, settings.batch_size),
        learning_rate=settings.learning_rate,
        num_train_epochs=settings.epochs,
        max_steps=settings.steps or -1,
        remove_unused_columns=False,
        label_names=["labels"],
    )
    model, lora = _trainee(base, settings)
    collate = partial(collated, model, chat.end)
    trainer = transformers.Trainer(
        peft.get_peft_model(model, lora) if lora else model, config, collate, list(rows)
    )
    return _train("SFT", trainer, chat, out)


def reinforce(
    base: str,
    chat: Chat,
    examples: Sequence[Example],
    reward: Callable[[Example, Written], float],
    settings: InterleaveSettings,
    reply_tokens: int,
    checkpoints: Path,
    out: Path,
) -> list[Json]:
    def rewards(completion_ids: list[list[int]], row: list[int], **_others: Any) -> list[float]:
        """From the tokens, since TRL's own text may have its first thought moved out."""
        pairs = zip(row, completion_ids, strict=True)
        return [reward(examples[number], chat.decode(tokens)) for number, tokens in pairs]

    config = trl.GRPOConfig(
        **_arguments(base, settings, checkpoints, settings.rl_questions * settings.generations),
        learning_rate=settings.rl_learning_rate,
        max_steps=settings.rl_steps,
        num_generations=settings.generations,
        temperature=settings.temperature,
        max_completion_length=reply_tokens,
    )
    # The sampler leaves out a batch that is not full, which could be the only one.
    numbers = [n % len(examples) for n in range(max(len(examples), settings.rl_questions))]
    questions = [{"prompt": examples[number].prompt, "row": number} for number in numbers]
    model, lora = _trainee(base, settings)
    trainer = trl.GRPOTrainer(
        model=model,
        args=config,
        reward_funcs=rewards,
        train_dataset=datasets.Dataset.from_list(questions),
        processing_class=chat.tokenizer,
        peft_config=lora,
    )
    return _train("GRPO", trainer, chat, out)


def attempt(
    name: str, chat: Chat, rows: Sequence[Encoded], reply_tokens: int
) -> list[tuple[Written, float]]:
    """For each row, the model's greedy reply and its loss on the row's own."""
    model = loading.load(transformers.AutoModelForCausalLM, name, rounded=loading.has_gpu())
    model.eval().requires_grad_(False)
    order = sorted(range(len(rows)), key=lambda number: -len(rows[number].prompt))
    replies: dict[int, Written] = {}
    while order:
        size = max(1, _TOKENS_AT_ONCE // (len(rows[order[0]].prompt) + reply_tokens))
        batch, order = order[:size], order[size:]
        prompts = {"input_ids": [rows[number].prompt for number in batch]}
        padded = chat.tokenizer.pad(prompts, padding_side="left", return_tensors="pt")
        made = model.generate(
            **padded.to(model.device),
            do_sample=False,
            max_new_tokens=reply_tokens,
            eos_token_id=chat.end,
            pad_token_id=chat.end,
        )
        new = made[:, padded["input_ids"].shape[1] :].tolist()
        replies |= zip(batch, map(chat.decode, new), strict=True)
    return [(replies[number], _loss(model, chat, row)) for number, row in enumerate(rows)]


def _loss(model: Any, chat: Chat, row: Encoded) -> float:
    batch = transformers.BatchEncoding(collated(model, chat.end, [row]))
    return float(model(**batch.to(model.device)).loss)


def collated(model: Any, padding: int, rows: Sequence[Encoded]) -> Json:
    """Only the replies are learnt, so logits are asked for only from where the first begins."""
    width = max(len(row.prompt) + len(row.completion) for row in rows)

    def padded(lists: Iterable[list[int]], filling: int) -> torch.Tensor:
        return torch.tensor([each + [filling] * (width - len(each)) for each in lists])

    tokens = [row.prompt + row.completion for row in rows]
    labels = [[_NOT_LEARNT] * len(row.prompt) + row.completion for row in rows]
    batch = {
        "input_ids": padded(tokens, padding),
        "attention_mask": padded(([1] * len(each) for each in tokens), 0),
        "labels": padded(labels, _NOT_LEARNT),
        "use_cache": False,
    }
    if "logits_to_keep" not in inspect.signature(model.forward).parameters:
        return batch
    start = min(len(row.prompt) for row in rows) - 1
    following = padded((each[1:] for each in labels), _NOT_LEARNT)[:, start:].contiguous()
    return batch | {"logits_to_keep": width - start, "shift_labels": following}


def _arguments(base: str, settings: LanguageSettings, checkpoints: Path, batch_size: int) -> Json:
    # Recomputing activations saves a GPU's memory, but only costs a CPU's time.
    return running.arguments(base, checkpoints, settings.seed) | {
        "per_device_train_batch_size": settings.micro_batch,
        "gradient_accumulation_steps": batch_size // settings.micro_batch,
        "activation_checkpointing": loading.has_gpu(),
    }


def _trainee(base: str, settings: LanguageSettings) -> tuple[Any, peft.LoraConfig | None]:
    transformers.set_seed(settings.seed)
    rank = settings.lora_rank
    model = loading.load(transformers.AutoModelForCausalLM, base, rounded=rank > 0)
    if not rank:
        return model, None
    adapted = _in_last_layers(model, settings.lora_layers) if settings.lora_layers else "all-linear"
    return model, peft.LoraConfig(
        task_type="CAUSAL_LM", r=rank, lora_alpha=2 * rank, target_modules=adapted
    )


def _in_last_layers(model: Any, count: int) -> list[str]:
    """The names of their linear modules. Nothing below them then needs a gradient."""
    layers = {
        name: int(number[1])
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.Linear) and (number := re.search(r"\.(\d+)\.", name))
    }
    if not layers:
        raise ConfigError('The layers of this model can\'t be told apart. Leave out "lora_layers".')
    last = max(layers.values())
    return [name for name, layer in layers.items() if layer > last - count]


def _train(phase: str, trainer: Any, chat: Chat, out: Path) -> list[Json]:
    """The adapter is merged, so that any server loads the result as an ordinary model."""
    history = running.run(phase, trainer)
    # Merged in bfloat16, much of a short run is rounded away. But a GPU may have no room for more.
    model = trainer.model if loading.has_gpu() else trainer.model.float()
    model = model.merge_and_unload() if isinstance(model, peft.PeftModel) else model
    model.config.use_cache = True
    loading.save(model, chat.tokenizer, out)
    return history
