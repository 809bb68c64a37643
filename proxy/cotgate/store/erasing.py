"""Getting deleted rows out of SQLite's files."""

import time
from typing import Literal

import sqlalchemy as sa

from cotgate.store.database import cause_of

PATIENCE_SECONDS = 3.0
# Writes wait behind each try, so tries are short.
_TRY_MILLISECONDS = 100
_QUICK_TO_REWRITE = 16 * 2**20


class NotErased(Exception):
    """The rows are deleted, but a file may still hold their text."""


def erase_deleted(connection: sa.Connection) -> None:
    """SQLite zeroes a deleted row, but not the copies that moving it between pages left behind."""
    if connection.dialect.name == "sqlite":
        _erase(connection, PATIENCE_SECONDS, rewrite=True)


def erase_expired(connection: sa.Connection) -> Literal[True]:
    """A large file is not rewritten. Such copies are beside rows that are the next to expire."""
    if connection.dialect.name == "sqlite":
        size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        small = connection.exec_driver_sql(size).scalar_one() <= _QUICK_TO_REWRITE
        try:
            _erase(connection, 0, rewrite=small)
        except NotErased as cause:
            raise NotErased(f"the files still hold expired text: {cause}") from None
    return True


def _erase(connection: sa.Connection, patience: float, *, rewrite: bool) -> None:
    try:
        # First, since a rewrite would add the whole database to a log that can't be emptied.
        _empty_log(connection, patience)
        if rewrite:
            connection.exec_driver_sql("VACUUM")
            _empty_log(connection, patience)
    except sa.exc.DBAPIError as error:
        raise NotErased(cause_of(error)) from None


def _empty_log(connection: sa.Connection, patience: float) -> None:
    run, give_up = connection.exec_driver_sql, time.monotonic() + patience
    usual = run("PRAGMA busy_timeout").scalar_one()
    run(f"PRAGMA busy_timeout = {_TRY_MILLISECONDS}").close()
    try:
        while run("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]:
            if time.monotonic() >= give_up:
                raise NotErased("a reader, such as a backup, holds the write-ahead log")
            time.sleep(_TRY_MILLISECONDS / 1000)
    finally:
        run(f"PRAGMA busy_timeout = {usual}").close()
