"""A batch file's rows as conversations with their logged replies, for plugins' commands."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from cotgate.batch.items import Layout
from cotgate.batch.reader import BatchFile
from cotgate.batch.rows import BadRow
from cotgate.core.reply import Choice
from cotgate.errors import ConfigError
from cotgate.text.jsontext import Json


class Conversation(NamedTuple):
    """`place` is where a person would look. `reply` is None if the row has none logged."""

    place: str
    id: str | None
    messages: list[Json]
    reply: Choice | None
    expected: str | None = None


class Conversations:
    """Reads the formats and columns that `cotgate audit` does; `renames` are its FIELD=COLUMN.

    A row with no `answer` may have the model's raw output in `response`.
    """

    def __init__(self, file: Path, renames: Sequence[str] = (), encoding: str | None = None):
        self._layout = Layout(renames)
        self._batch = BatchFile(file, self._layout.columns, encoding)
        self.notes = self._batch.notes

    def __iter__(self) -> Iterator[Conversation | BadRow]:
        layout, unseen = self._layout, set(self._layout.renamed)
        for read in self._batch:
            row = read if isinstance(read, BadRow) else layout.follow_paths(read)
            if isinstance(row, BadRow):
                yield row
                continue
            unseen.difference_update(row.values)
            if "response" in row.values and "response" not in layout.columns.known:
                row.values.setdefault("answer", row.values["response"])
            item = layout.item(row, logged=True)
            if isinstance(item, BadRow):
                yield item
                continue
            reply = item.logged_reply("auto", sys.maxsize).first if item.completion else None
            yield Conversation(row.place, item.id, item.messages, reply, item.expected)
        if unseen:
            message = f'--column names "{layout.as_written(min(unseen))}", which no row has.'
            raise ConfigError(f"{self._batch.path}: {message}")
