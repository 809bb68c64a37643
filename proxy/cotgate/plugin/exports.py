"""How a plugin declares a kind of training data."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from cotgate.store.plugin_queries import Record
from cotgate.text.jsontext import Json


@dataclass(frozen=True)
class ExportSpec:
    """Declares a kind of training data that `cotgate export` can write, under `name`.

    `rows` gets the records that have text and a finding of `check`, newest first, and yields the
    JSON objects to write. `needs` tells the user which records give a row, for when none does.
    """

    name: str
    check: str
    rows: Callable[[Iterable[Record]], Iterable[Json]]
    needs: str
