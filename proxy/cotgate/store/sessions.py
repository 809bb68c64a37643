"""The console's open sessions, kept where every process and replica sees a sign-out at once.

Each is a mark that belongs to no exchange. Its id sorts by the session's end, so that retention
clears it away after that and never before.
"""

import hashlib

import sqlalchemy as sa

from cotgate.core.exchange import earliest_id
from cotgate.store.schema import marks


def begin(connection: sa.Connection, token: str, until: float) -> None:
    connection.execute(marks.insert().values(exchange_id=earliest_id(until), mark=_mark(token)))
    connection.commit()


def is_open(connection: sa.Connection, token: str) -> bool:
    return bool(connection.scalar(sa.select(sa.exists().where(marks.c.mark == _mark(token)))))


def end(connection: sa.Connection, token: str) -> None:
    connection.execute(marks.delete().where(marks.c.mark == _mark(token)))
    connection.commit()


def _mark(token: str) -> str:
    """A digest, so that a copy of the store signs no one in."""
    return f"session:{hashlib.sha256(token.encode()).hexdigest()}"
