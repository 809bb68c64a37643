"""An audit's rows and results on disk, which keeps memory flat and lets a stopped run go on."""

import contextlib
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec

from cotgate.audit.result import Result
from cotgate.batch.items import Item
from cotgate.batch.rows import BadRow
from cotgate.errors import SetupError
from cotgate.text.jsontext import Json, dumps, loads

FILE_NAME = "audit.db"
_PAGE = 64
_TABLES = ("notes", "rows", "replies", "results")
_SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, value BLOB);
CREATE TABLE IF NOT EXISTS rows (number INTEGER PRIMARY KEY, place TEXT, item BLOB, problem BLOB);
CREATE TABLE IF NOT EXISTS replies (id BLOB PRIMARY KEY, value BLOB);
CREATE TABLE IF NOT EXISTS results (
    number INTEGER, model INTEGER, failed INTEGER, result BLOB, PRIMARY KEY (number, model));
COMMIT;
"""
# These take the place of the tables of the same names, in a file that has no name.
_UNKEPT_ROWS = """
CREATE TEMP TABLE rows (number INTEGER PRIMARY KEY, place TEXT, item BLOB, problem BLOB);
CREATE TEMP TABLE replies (id BLOB PRIMARY KEY, value BLOB);
"""


class Task(NamedTuple):
    """`finished` has the positions of the models that need no further try at this row."""

    number: int
    place: str
    item: Item
    finished: frozenset[int]


class Journal:
    """Models are known by their position. Text is stored as JSON, which can hold half an emoji."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    @classmethod
    @contextlib.contextmanager
    def open(cls, folder: Path, *, keep_rows: bool = True) -> Iterator[Self]:
        """Holds the folder, so that two runs can't mix their results."""
        path = folder / FILE_NAME
        try:
            folder.mkdir(parents=True, exist_ok=True)
            path.touch(0o600)
            with contextlib.closing(sqlite3.connect(path, timeout=0)) as connection:
                connection.executescript(_SCHEMA if keep_rows else _SCHEMA + _UNKEPT_ROWS)
                yield cls(connection)
        except sqlite3.Error as error:
            if "locked" in str(error):
                raise SetupError(f"Another audit is using {folder}. Give another --out.") from None
            raise SetupError(f"Cannot use {path}: {error}.") from None
        except OSError as error:
            raise SetupError(f"Cannot write to {folder}: {error.strerror}.") from None

    @contextlib.contextmanager
    def refilling(self) -> Iterator[None]:
        """Replace everything, or on an error nothing."""
        with self._db:
            for table in _TABLES:
                self._db.execute(f"DELETE FROM {table}")
            yield

    def has_rows(self) -> bool:
        return self._db.execute("SELECT 1 FROM rows LIMIT 1").fetchone() is not None

    def mask(self, masked: Callable[[Result, Item], Result]) -> None:
        """Mask the results so far, and leave no byte of them as they were, nor of kept rows."""
        query = """
            SELECT results.rowid, result, item FROM results JOIN rows USING (number)
            WHERE results.rowid > ? ORDER BY results.rowid LIMIT ?"""
        last = 0
        with self._db:
            while page := self._db.execute(query, [last, _PAGE]).fetchall():
                for last, result, item in page:
                    old = msgspec.convert(loads(result), Result)
                    new = dumps(masked(old, msgspec.convert(loads(item), Item)))
                    self._db.execute("UPDATE results SET result = ? WHERE rowid = ?", [new, last])
        self._db.executescript(
            "DELETE FROM main.rows; DELETE FROM main.replies;"
            "VACUUM; PRAGMA main.wal_checkpoint(TRUNCATE);"
        )

    def note(self, name: str) -> Any:
        found = self._db.execute("SELECT value FROM notes WHERE name = ?", [name]).fetchone()
        return loads(found[0]) if found else None

    def set_note(self, name: str, value: object) -> None:
        self._db.execute("REPLACE INTO notes VALUES (?, ?)", [name, dumps(value)])

    def commit(self) -> None:
        self._db.commit()

    def add_reply(self, key: str, values: Json) -> None:
        self._db.execute("REPLACE INTO replies VALUES (?, ?)", [dumps(key), dumps(values)])

    def reply(self, key: str) -> Json | None:
        found = self._db.execute("SELECT value FROM replies WHERE id = ?", [dumps(key)]).fetchone()
        return loads(found[0]) if found else None

    def add_row(self, place: str, row: Item | BadRow) -> None:
        stored = (None, dumps(row.problem)) if isinstance(row, BadRow) else (dumps(row), None)
        self._db.execute("INSERT INTO rows VALUES (NULL, ?, ?, ?)", [place, *stored])

    def add_result(self, model: int, result: Result) -> None:
        values = [result.row, model, result.failure is not None, dumps(result)]
        with self._db:
            self._db.execute("REPLACE INTO results VALUES (?, ?, ?, ?)", values)

    def finished(self) -> int:
        """The number of results that need no further try."""
        return int(self._db.execute("SELECT count(*) FROM results WHERE NOT failed").fetchone()[0])

    def bad_rows(self) -> Iterator[BadRow]:
        for place, problem in self._db.execute(
            "SELECT place, problem FROM rows WHERE item IS NULL"
        ):
            yield BadRow(place, loads(problem))

    def tasks(self, results_per_row: int) -> Iterator[Task]:
        """Read in pages, because results are written between them."""
        query = """
            SELECT rows.number, place, item, group_concat(model) FROM rows
            LEFT JOIN results ON results.number = rows.number AND NOT failed
            WHERE rows.number > ? AND item IS NOT NULL
            GROUP BY rows.number HAVING count(model) < ? ORDER BY rows.number LIMIT ?"""
        number = 0
        while page := self._db.execute(query, [number, results_per_row, _PAGE]).fetchall():
            for number, place, item, models in page:
                finished = frozenset(map(int, models.split(",") if models else ()))
                yield Task(number, place, msgspec.convert(loads(item), Item), finished)

    def results(self) -> Iterator[Result]:
        """In the file's order, with the rows that could not be read."""
        query = """
            SELECT rows.number, place, problem, result FROM rows
            LEFT JOIN results ON results.number = rows.number ORDER BY rows.number, model"""
        for number, place, problem, result in self._db.execute(query):
            if problem:
                yield Result(row=number, place=place, error=loads(problem))
            elif result:
                yield msgspec.convert(loads(result), Result)
