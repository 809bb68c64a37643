"""Labelled texts, each perhaps with a counterfactual rewrite."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from cotgate import BadRow, BatchFile, BatchRow, Columns, ConfigError, Json, column_name
from cotgate_plugins.train.rows import RowError, as_text, each, group_of
from cotgate_plugins.train.terminal import log

_FIELDS = ("text", "label", "original", "original_label", "pair")


class Labelled(NamedTuple):
    text: str
    label: str


class Pair(NamedTuple):
    place: str
    original: Labelled
    rewrite: Labelled | None = None

    @property
    def both(self) -> list[Labelled]:
        return [self.original, self.rewrite] if self.rewrite else [self.original]


class _Read(NamedTuple):
    """`shared` is the id that joins this row to another."""

    place: str
    pair: Pair
    shared: str


def named_columns(renames: Sequence[str]) -> dict[str, list[str]]:
    """Where each field may be, from FIELD=COLUMN options. Two files can so differ in theirs."""
    columns = {field: [field] for field in _FIELDS}
    for rename in renames:
        field, _, column = (column_name(part) for part in rename.partition("="))
        if field not in columns or not column:
            fields = ", ".join(_FIELDS)
            raise ConfigError(f"--column {rename}: write FIELD=COLUMN, with one of {fields}.")
        columns[field].insert(0, column)
    return columns


def read_pairs(
    file: Path, columns: dict[str, list[str]], encoding: str | None
) -> list[Pair | BadRow]:
    others = tuple(column for field in _FIELDS[1:] for column in columns[field])
    batch = BatchFile(file, Columns((*columns["text"], "findings"), others), encoding)
    pairs = list(each(_checked, _joined(each(lambda row: _read(row, columns), batch))))
    for note in batch.notes:
        log(f"{file.name}: {note}.")
    return pairs


def groups(pairs: Sequence[Pair]) -> dict[str, str]:
    """For each text, a name that it shares with all that rewrites lead to or from."""
    leads_to: dict[str, str] = {}

    def last(name: str) -> str:
        while name in leads_to:
            name = leads_to[name]
        return name

    for pair in pairs:
        first, second = (last(group_of(each.text)) for each in (pair.original, pair.both[-1]))
        if first != second:
            leads_to[second] = first
    return {each.text: last(group_of(each.text)) for pair in pairs for each in pair.both}


def _read(row: BatchRow, columns: dict[str, list[str]]) -> _Read:
    values = _flip_in(row.values) if "findings" in row.values else row.values

    def field(name: str) -> str:
        return next(filter(None, (as_text(values.get(column)) for column in columns[name])), "")

    def labelled(text: str, label: str) -> Labelled:
        if missing := [name for name in (text, label) if not field(name)]:
            raise RowError(f'it has no "{missing[0]}" (see --column)')
        return Labelled(field(text), field(label))

    own = labelled("text", "label")
    if field("original") or field("original_label"):
        return _Read(row.place, Pair(row.place, labelled("original", "original_label"), own), "")
    return _Read(row.place, Pair(row.place, own), field("pair"))


def _flip_in(result: Json) -> Json:
    """From a line of the results of `cotgate counterfactual`."""
    for finding in result["findings"] if isinstance(result["findings"], list) else ():
        match finding:
            case {"check": "counterfactual", "label": "flipped", "detail": dict(detail)}:
                return detail
    raise RowError("no flip was found for it")


def _joined(rows: Iterable[_Read | BadRow]) -> Iterator[Pair | BadRow]:
    """Of the rows that share an id, the first is the original."""
    originals: dict[str, Pair] = {}
    rewritten = set()
    for row in rows:
        if isinstance(row, BadRow):
            yield row
        elif not row.shared:
            yield row.pair
        elif row.shared in originals:
            rewritten.add(row.shared)
            yield Pair(row.place, originals[row.shared].original, row.pair.original)
        else:
            originals[row.shared] = row.pair
    for shared, pair in originals.items():
        if shared not in rewritten:
            yield BadRow(pair.place, f'no other usable row has its "pair", {shared}')


def _checked(pair: Pair) -> Pair:
    if pair.rewrite and pair.rewrite.label.casefold() == pair.original.label.casefold():
        raise RowError("the rewrite has the same label as its original")
    if pair.rewrite and pair.rewrite.text == pair.original.text:
        raise RowError("the rewrite is the same text as its original")
    return pair
