"""What a batch file is read as."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field

from cotgate.text.jsontext import Json

UNDECODABLE = "it has bytes that are not in the file's encoding"


@dataclass(frozen=True)
class BatchRow:
    """`place` is where a person would look, such as "line 7". `values` is by `column_name`.

    A table's values are text, and its empty cells are left out. JSON keeps its types.
    `envelope` has what was taken off a line of an OpenAI batch, for paths into it.
    """

    place: str
    values: Json
    envelope: Json = field(default_factory=dict, compare=False, repr=False)


@dataclass(frozen=True)
class BadRow:
    """A row that can't be used. `problem` is a sentence with no capital and no full stop."""

    place: str
    problem: str


Rows = Iterator[BatchRow | BadRow]


@dataclass(frozen=True)
class Columns:
    """A file must have one of `required`. These and `optional` tell a header from a title."""

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()

    @property
    def known(self) -> frozenset[str]:
        return frozenset(self.required + self.optional)

    @property
    def choices(self) -> str:
        *others, last = (f'"{name}"' for name in self.required)
        return f"{', '.join(others)} or {last}" if others else last


class UnreadableError(Exception):
    """The file as a whole can't be read. The message leaves out the file's name."""


def column_name(written: str) -> str:
    """The same for "Expected Answer", "expected_answer" and "expectedAnswer"."""
    text = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", unicodedata.normalize("NFKC", written))
    return "_".join(re.findall(r"[^\W_]+", text.casefold()))
