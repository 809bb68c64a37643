"""Deleting records: by age, by key or by user."""

import hashlib
from typing import Any

import sqlalchemy as sa

from cotgate.pipeline.exchange import earliest_id
from cotgate.store.schema import (
    alerts,
    exchanges,
    findings,
    learning,
    marks,
    outcomes,
    reviews,
    tallies,
)
from cotgate.store.tallies import PERIOD

_PRUNE_ROWS = 2000
# One replica prunes at a time: the others would only wait for its rows.
_TAKE_TURN = sa.select(sa.func.pg_try_advisory_xact_lock(int.from_bytes(b"cotprune")))
_OF_AN_EXCHANGE = (findings, marks, outcomes, reviews)


def user_digest(user: str) -> str:
    """An app's name for its user may be an address, and not every store may hold text."""
    return hashlib.sha256(user.encode(errors="surrogatepass")).hexdigest()[:32]


def prune(connection: sa.Connection, cutoff: float) -> bool:
    """Delete some expired records, few enough not to hold up writes. True if more may be left."""
    if connection.dialect.name == "postgresql" and not connection.scalar(_TAKE_TURN):
        return False
    expired = sa.select(exchanges.c.id).where(exchanges.c.id < earliest_id(cutoff))
    following = connection.scalar(expired.order_by(exchanges.c.id).offset(_PRUNE_ROWS).limit(1))
    before = following or earliest_id(cutoff)
    for table in _OF_AN_EXCHANGE:
        connection.execute(table.delete().where(table.c.exchange_id < before))
    connection.execute(exchanges.delete().where(exchanges.c.id < before))
    connection.execute(learning.delete().where(learning.c.created < cutoff))
    connection.execute(tallies.delete().where(tallies.c.start < cutoff - PERIOD))
    connection.execute(alerts.delete().where(alerts.c.until < cutoff))
    return following is not None


def delete_records(connection: sa.Connection, key: str | None, user: str | None) -> int:
    """Those that match all that is given, with all that belongs to them. Returns their number."""
    wanted: list[Any] = [] if key is None else [exchanges.c.key == key]
    wanted += [] if user is None else [exchanges.c.user_digest == user_digest(user)]
    assert wanted, "no caller may delete everything by leaving both out"
    chosen = sa.select(exchanges.c.id).where(*wanted)
    for table in _OF_AN_EXCHANGE:
        connection.execute(table.delete().where(table.c.exchange_id.in_(chosen)))
    deleted = connection.execute(exchanges.delete().where(*wanted)).rowcount
    connection.commit()
    if connection.dialect.name == "sqlite":
        # The write-ahead log would hold the old pages until it is next reused.
        connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
    return deleted
