"""`cotgate export`."""

import contextlib
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, BinaryIO

import typer

from cotgate.cli.stores import ConfigOption, DaysOption, StoreOption, reading, since
from cotgate.errors import ConfigError, SetupError, suggest
from cotgate.reporting.export import ExportSpec
from cotgate.store.history import with_finding

_SQLITE_MAGIC = b"SQLite format 3"


def export(
    context: typer.Context,
    kind: Annotated[str, typer.Argument(help="Such as preferences or reprompter.")],
    out: Annotated[Path | None, typer.Option(help="By default, standard output.")] = None,
    config: ConfigOption = None,
    store: StoreOption = None,
    days: DaysOption = None,
) -> None:
    """Write training data from the records, as JSON Lines."""
    specs: dict[str, ExportSpec] = {s.name: s for s in context.obj.collect("cotgate_exports")}
    if kind not in specs:
        raise ConfigError(f'Unknown kind "{kind}". {suggest(kind, specs)}')
    spec, count = specs[kind], 0
    with reading(context.obj, config, store) as connection, _writing(out) as file:
        for row in spec.rows(with_finding(connection, spec.check, since(days))):
            # Half an emoji is valid in a request, but data loaders refuse it.
            file.write(json.dumps(row, ensure_ascii=False).encode(errors="replace") + b"\n")
            count += 1
    hint = "" if count else f" A row needs {spec.needs}."
    print(f"Wrote {count:,} row{'' if count == 1 else 's'}.{hint}", file=sys.stderr)


@contextlib.contextmanager
def _writing(out: Path | None) -> Iterator[BinaryIO]:
    """The file is private to its owner, like the store, and is replaced only when complete."""
    if out is None:
        yield sys.stdout.buffer
        return
    try:
        if out.exists() and not out.is_file():
            with out.open("wb") as device:
                yield device
            return
        _refuse_a_store(out)
        with tempfile.TemporaryDirectory(dir=out.parent) as folder:
            draft = Path(folder, "rows")
            with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                yield file
            draft.replace(out)
    except OSError as error:
        raise SetupError(f"Cannot write {out}: {error.strerror}.") from None


def _refuse_a_store(out: Path) -> None:
    with contextlib.suppress(FileNotFoundError), out.open("rb") as file:
        if file.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC:
            raise ConfigError(f"{out} is a database. Give another --out.")
