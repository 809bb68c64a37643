"""xlsx: the first visible sheet that has a header."""

import datetime
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

import openpyxl

from cotgate.batch.rows import Columns, Rows, UnreadableError
from cotgate.batch.table import Line, find_header, no_header, rows_under

# openpyxl has no error of its own for a damaged file. XML errors are SyntaxErrors.
_DAMAGE = (zipfile.BadZipFile, zlib.error, LookupError, ValueError, TypeError, SyntaxError, OSError)


def read_workbook(file: BinaryIO, columns: Columns, notes: list[str]) -> Rows:
    # It warns of styles and extensions that it drops, which change no value.
    warnings.filterwarnings("ignore", module="openpyxl")
    try:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        tables = [(s, header) for s in visible if (header := find_header(_lines(s), columns))]
        if not tables:
            raise no_header(columns)
        sheet, header = tables[0]
        if others := ", ".join(f'"{other.title}"' for other, _ in tables[1:]):
            notes.append(f'only the sheet "{sheet.title}" is read, not {others}')
        # Cells can't shift as they do in CSV, so one beyond the header is just a remark.
        lines = (Line(place, cells[: len(header.names)]) for place, cells in _lines(sheet))
        yield from rows_under(header, lines, columns)
    except _DAMAGE as error:
        raise UnreadableError("it is not an xlsx workbook, or is damaged.") from error


def _lines(sheet: Any) -> Iterator[Line]:
    sheet.reset_dimensions()  # Some writers state a size of one cell.
    for number, row in enumerate(sheet.iter_rows(), 1):
        yield Line(f"row {number}", [_text(cell) for cell in row])


def _text(cell: Any) -> str:
    """The cell as a person sees it, but not rounded."""
    value = cell.value
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float) and "%" in cell.number_format:
        return f"{value * 100:.15g}%"
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    text = "" if value is None else str(value)
    return text.replace("_x000D_\n", "\n").replace("\r\n", "\n")
