"""The files of row results."""

import csv
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from cotgate.audit.result import Result
from cotgate.batch.cells import csv_cell
from cotgate.plugin.checks import CheckSpec
from cotgate.text.jsontext import dumps

LINES, TABLE = "results.jsonl", "results.csv"
_ROW_COLUMNS = (
    *("row", "place", "id", "model", "named_model"),
    *("question", "answer", "expected", "grade", "error"),
)
_FINDING_COLUMNS = ("status", "label", "score", "reason", "calls")


def write_results(
    folder: Path,
    results: Iterable[Result],
    specs: Sequence[CheckSpec],
    on_result: Callable[[Result], None],
) -> None:
    # Without the byte order mark, Excel reads UTF-8 as the local code page.
    with (
        (folder / LINES).open("wb") as lines,
        (folder / TABLE).open("w", encoding="utf-8-sig", newline="") as table,
    ):
        writer = csv.writer(table)
        header = list(_ROW_COLUMNS)
        for spec in specs:
            header += [f"{spec.name}.{name}" for name in (*_FINDING_COLUMNS, *_details(spec))]
        writer.writerow(header)
        for result in results:
            lines.write(dumps(result) + b"\n")
            cells = [csv_cell(cell) for cell in _cells(result, specs)]
            writer.writerow(cells + [""] * (len(header) - len(cells)))
            on_result(result)


def _details(spec: CheckSpec) -> list[str]:
    return list(dict.fromkeys(["decision", "message", *(fact.key for fact in spec.facts)]))


def _cells(result: Result, specs: Sequence[CheckSpec]) -> list[object]:
    cells = [getattr(result, name) for name in _ROW_COLUMNS]
    for spec, finding in zip(specs, result.findings, strict=False):
        cells += [getattr(finding, name) for name in _FINDING_COLUMNS]
        cells += [finding.detail.get(name) for name in _details(spec)]
    return cells
