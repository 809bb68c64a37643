"""Writing a command's output, such as training data or a report, to a file or standard output."""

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
    """Write JSON Lines to the file `out`, or to standard output if it is None.

    Use it as `with writing_rows(out) as write:`, and call `write(row)` for each row. The file is
    UTF-8, and only its owner can read it. An existing file is replaced when the block ends, and
    is left as it was if the block raises. Raises ConfigError if `out` is a SQLite database, and
    SetupError if it can't be written.
    """
    with replacing(out) as file:
        # Half an emoji is valid in a request, but data loaders refuse it.
        yield lambda row: file.write(
            json.dumps(row, ensure_ascii=False).encode(errors="replace") + b"\n"
        )


@contextlib.contextmanager
def replacing(out: Path | None) -> Iterator[BinaryIO]:
    """Open a binary file that takes the place of `out` when the `with` block ends.

    If the block raises, `out` is left as it was. Only its owner can read the new file. With None
    it gives standard output, and a device or a pipe is written directly. Raises ConfigError if
    `out` is a SQLite database, and SetupError for any OSError, including one from the block.
    """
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
