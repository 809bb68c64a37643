"""Writing training data."""

import contextlib
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from cotgate.errors import ConfigError, SetupError
from cotgate.text.jsontext import Json

_SQLITE_MAGIC = b"SQLite format 3"


@contextlib.contextmanager
def writing_rows(out: Path | None) -> Iterator[Callable[[Json], object]]:
    """A function that adds a line of JSON to `out`, or to standard output."""
    with replacing(out) as file:
        # Half an emoji is valid in a request, but data loaders refuse it.
        yield lambda row: file.write(
            json.dumps(row, ensure_ascii=False).encode(errors="replace") + b"\n"
        )


@contextlib.contextmanager
def replacing(out: Path | None) -> Iterator[BinaryIO]:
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
