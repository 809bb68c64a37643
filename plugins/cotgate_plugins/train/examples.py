"""Rows with a conversation and the reply to learn."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from cotgate import BadRow, BatchFile, BatchRow, Columns, Request
from cotgate.llm import encodable
from cotgate.text import Json
from cotgate_plugins.train.job import Job
from cotgate_plugins.train.rows import RowError, as_text, each, group_of
from cotgate_plugins.train.terminal import log

_COLUMNS = Columns(("prompt",), ("completion", "expected", "instruction"))
_ROLES = ("system", "developer", "user", "assistant")

Trait = TypeVar("Trait", bound=Hashable)


@dataclass(frozen=True)
class Example:
    """`instruction` is the part of the system turn that the gateway added."""

    place: str
    prompt: list[Json]
    completion: str
    expected: str = ""
    instruction: str = ""

    def __repr__(self) -> str:
        # A training folder stores a digest of this text. With any other, its run could not resume.
        return f"Lesson({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"

    @property
    def asked(self) -> list[str]:
        return [message["content"] for message in self.prompt if message["role"] == "user"]

    @property
    def dialogue(self) -> str:
        """The same for every turn of a conversation, and for every reply to one question."""
        return group_of("".join(self.asked[:1]))


def read_examples(job: Job) -> list[Example | BadRow]:
    file = BatchFile(job.data, _COLUMNS, job.encoding)
    examples = list(each(_example, file))
    for note in file.notes:
        log(f"{job.data.name}: {note}.")
    return examples


def _example(row: BatchRow) -> Example:
    prompt, completion = _messages(row, "prompt", "user"), _messages(row, "completion", "assistant")
    if [message["role"] for message in completion] != ["assistant"]:
        raise RowError('"completion" is not one message of the assistant')
    if not (text := completion[0]["content"].strip()):
        raise RowError('"completion" is empty')
    expected, instruction = (as_text(row.values.get(name)) for name in ("expected", "instruction"))
    return Example(row.place, prompt, text, expected, instruction)


def _messages(row: BatchRow, name: str, usual_role: str) -> list[Json]:
    if not (given := row.values.get(name)):
        raise RowError(f'it has no "{name}"')
    listed = [{"role": usual_role, "content": given}] if isinstance(given, str) else given
    if not (isinstance(listed, list) and all(isinstance(m, dict) and "role" in m for m in listed)):
        raise RowError(f'"{name}" is not a list of objects that each have a "role"')
    if not all(map(_is_plain, listed)):
        raise RowError(
            f'"{name}" has a turn that is not plain text, such as a tool call or an image'
        )
    return [
        {"role": message.role, "content": encodable(message.text).replace("\r\n", "\n")}
        for message in Request({"messages": listed}).messages
    ]


def _is_plain(message: Json) -> bool:
    content = message.get("content")
    text_parts = isinstance(content, list) and all(
        isinstance(part, dict) and part.get("type") == "text" for part in content
    )
    has_text = isinstance(content, str) or text_parts
    return has_text and message["role"] in _ROLES and not message.get("tool_calls")


def alike(
    examples: Iterable[Example | BadRow], trait: Callable[[Example], Trait], name: str
) -> tuple[Trait | None, list[Example | BadRow]]:
    """The commonest `trait`, and the rows, with any that has another made bad.

    One config can serve only one set of tags or hypotheses. `trait` may raise RowError.
    """
    read = list(each(lambda example: (example, trait(example)), examples))
    counts = Counter(row[1] for row in read if not isinstance(row, BadRow))
    usual = max(counts, key=counts.__getitem__, default=None)

    def judged(example: Example, own: Trait) -> Example | BadRow:
        other = BadRow(example.place, f"it has other {name} than most rows")
        return example if own == usual else other

    return usual, [row if isinstance(row, BadRow) else judged(*row) for row in read]
