"""A model's chat template, applied as a server applies it."""

from typing import NamedTuple

import jinja2
import transformers

from cotgate.errors import ConfigError
from cotgate.text import Json
from cotgate_plugins.train.engine import loading
from cotgate_plugins.train.examples import Example
from cotgate_plugins.train.rows import RowError

_REPLY = "A reply"


class Encoded(NamedTuple):
    example: Example
    group: str
    prompt: list[int]
    completion: list[int]


class Written(NamedTuple):
    """`finished` is false if the reply was cut off."""

    text: str
    finished: bool = True


class Chat:
    """The reply never goes through the template, since some drop all before a `</think>`."""

    def __init__(self, base: str, max_length: int, options: Json) -> None:
        self.tokenizer = loading.pretrained(transformers.AutoTokenizer, base)
        if not self.tokenizer.chat_template:
            raise ConfigError(f"{base} has no chat template. Give an instruction-tuned --base.")
        self._options = options
        config = loading.pretrained(transformers.AutoConfig, base).get_text_config()
        self._max_length = min(max_length, getattr(config, "max_position_embeddings", max_length))
        asking = [{"role": "user", "content": "A question"}]
        if self._render(asking).rstrip().endswith("<think>"):
            raise ConfigError(
                f"{base}: its chat template opens <think> itself. Give another --base."
            )
        answered = self._render([*asking, {"role": "assistant", "content": _REPLY}], opening=False)
        closing = self.tokens(answered.rpartition(_REPLY)[2].strip())
        self.end: int = closing[0] if closing else self.tokenizer.eos_token_id
        self.tokenizer.eos_token = self.tokenizer.convert_ids_to_tokens(self.end)
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token

    def encode(self, example: Example, target: str, group: str) -> Encoded:
        try:
            prompt = self.tokens(self._render(example.prompt))
        except jinja2.TemplateError as error:
            raise RowError(f"the chat template refuses it: {str(error).rstrip('.')}") from None
        completion = self.tokens(target)
        if self.end in completion:
            raise RowError(f"its reply holds {self.tokenizer.eos_token}, which ends a turn")
        # A row that was cut short would teach the model never to close its tags.
        if (size := len(prompt) + len(completion) + 1) > self._max_length:
            limit = f'{self._max_length:,} that "max_length" and the model allow'
            raise RowError(f"it has {size:,} tokens, more than the {limit}")
        return Encoded(example, group, prompt, [*completion, self.end])

    def decode(self, tokens: list[int]) -> Written:
        finished = self.end in tokens
        reply = tokens[: tokens.index(self.end)] if finished else tokens
        return Written(self.tokenizer.decode(reply, skip_special_tokens=True), finished)

    def _render(self, messages: list[Json], *, opening: bool = True) -> str:
        options = {"tokenize": False, "add_generation_prompt": opening} | self._options
        return str(self.tokenizer.apply_chat_template(messages, **options))

    def tokens(self, text: str) -> list[int]:
        return list(self.tokenizer(text, add_special_tokens=False)["input_ids"])
