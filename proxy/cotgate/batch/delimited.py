"""CSV and TSV, with whichever separator gives a header."""

import csv
from collections import deque
from collections.abc import Iterator
from typing import TextIO

from cotgate.batch.rows import UNDECODABLE, BadRow, Columns, Rows
from cotgate.batch.table import Header, Line, find_header, no_header, rows_under
from cotgate.text.encoding import has_undecoded_bytes

# The first never occurs in text. It wins for a single column, whose commas are then just commas.
_SEPARATORS = "\x1f,;\t|"
_MAX_CELL_CHARACTERS = 32 * 1024 * 1024


def read_delimited(file: TextIO, columns: Columns) -> Rows:
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_CHARACTERS))
    headers: dict[str, Header] = {}
    for separator in _SEPARATORS:
        if header := find_header(_lines(file, separator), columns):
            headers[separator] = header
    if not headers:
        raise no_header(columns)
    separator = max(headers, key=lambda s: (headers[s].known, len(headers[s].names)))
    yield from rows_under(headers[separator], _lines(file, separator), columns)


def _lines(file: TextIO, separator: str) -> Iterator[Line | BadRow]:
    """A broken quote costs one line: those that it swallowed are read again."""
    file.seek(0)
    again: deque[str] = deque()
    taken: list[str] = []

    def source() -> Iterator[str]:
        while text := again.popleft() if again else file.readline():
            taken.append(text)
            yield text.replace("\ufeff", "")

    number = 1
    while True:
        place = f"line {number}"
        line: Line | BadRow
        try:
            reader = csv.reader(source(), delimiter=separator, skipinitialspace=True, strict=True)
            line = Line(place, next(reader))
        except StopIteration:
            return
        except csv.Error:
            again.extendleft(reversed(taken[1:]))
            del taken[1:]
            line = _without_quoting(place, taken[0], separator)
        if any(map(has_undecoded_bytes, taken)):
            line = BadRow(place, UNDECODABLE)
        if not (taken[0].startswith("```") and taken[0].strip().strip("`") in ("", "csv", "tsv")):
            yield line
        number += len(taken)
        taken.clear()


def _without_quoting(place: str, text: str, separator: str) -> Line | BadRow:
    """Programs that write TSV rarely quote, so a cell may simply begin with a quotation."""
    cells = text.rstrip("\n").split(separator)
    if any(cell.count('"') % 2 for cell in cells):
        return BadRow(place, 'a quote is not closed; inside quotes, write " as ""')
    return Line(place, cells)
