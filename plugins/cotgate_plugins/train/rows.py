"""Sorting a file's rows into the bad, those to train on and those held out."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Protocol, TypeVar

from cotgate import BadRow
from cotgate.errors import ConfigError
from cotgate.llm import encodable
from cotgate.text import normalise
from cotgate_plugins.train.terminal import log


class Placed(Protocol):
    @property
    def place(self) -> str: ...


Row = TypeVar("Row", bound=Placed)
Made = TypeVar("Made")


class RowError(Exception):
    """A row can't be used. The message has no capital and no full stop."""


def each(convert: Callable[[Row], Made], rows: Iterable[Row | BadRow]) -> Iterator[Made | BadRow]:
    for row in rows:
        try:
            yield row if isinstance(row, BadRow) else convert(row)
        except RowError as error:
            yield BadRow(row.place, str(error))


def usable(file: Path, rows: Iterable[Made | BadRow]) -> list[Made]:
    """Names the others."""
    good = []
    for row in rows:
        if isinstance(row, BadRow):
            log(f"{file.name}: skipped {row.place}: {row.problem}.")
        else:
            good.append(row)
    if not good:
        raise ConfigError(f"{file}: no row can be used, so nothing was trained.")
    return good


def as_text(value: object) -> str:
    """Empty for null, and for pandas' null, NaN."""
    missing = value is None or (isinstance(value, float) and math.isnan(value))
    return "" if missing else encodable(str(value)).replace("\r\n", "\n").strip()


def group_of(text: str) -> str:
    """The same for texts that differ only in case, spacing and punctuation."""
    return normalise(text) or text.strip()


def split(
    rows: Sequence[Made], group: Callable[[Made], str], share: float, seed: int
) -> tuple[list[Made], list[Made]]:
    """The rows to train on and those held out. A group is never on both sides.

    Groups are held out until `share` of the rows are, but for any that would take far more.
    """
    groups: defaultdict[str, list[Made]] = defaultdict(list)
    for row in rows:
        groups[group(row)].append(row)
    if len(groups) < 2:
        raise ConfigError(
            "All usable rows have the same question or text, so none can be held out."
        )
    order = sorted(groups, key=lambda name: _digest(f"{seed} {name}"))
    wanted = share * len(rows)
    most = max(2 * wanted, min(map(len, groups.values())))
    kept: list[Made] = []
    held: list[Made] = []
    for name in order:
        size = len(held) + len(groups[name])
        fits = len(held) < wanted and size <= most and size < len(rows)
        (held if fits else kept).extend(groups[name])
    return kept, held


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()
