"""How a plugin declares a kind of training data."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from cotgate.store.plugin_queries import Record
from cotgate.text.jsontext import Json


@dataclass(frozen=True)
class ExportSpec:
    """A kind for `cotgate export`.

    `rows` gets the records that have text and a finding of `check`, newest first. `needs` says
    which of them give a row, for when none does.
    """

    name: str
    check: str
    rows: Callable[[Iterable[Record]], Iterable[Json]]
    needs: str
