"""Results as Markdown."""

import statistics
from collections.abc import Iterable, Sequence


def spread(values: Sequence[float], digits: int) -> str:
    middle, low, high = statistics.median(values), min(values), max(values)
    return f"{middle:,.{digits}f} ({low:,.{digits}f} to {high:,.{digits}f})"


def ratios(ours: Iterable[float], theirs: Iterable[float]) -> str:
    """Round by round, since the machine's speed drifts from one round to the next."""
    return spread([one / other for one, other in zip(ours, theirs, strict=True)], 2)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A short row is filled up with empty cells."""
    for cells in (columns, ["---"] * len(columns), *rows):
        print("|", " | ".join([*map(str, cells), *[""] * (len(columns) - len(cells))]), "|")
    print(flush=True)
