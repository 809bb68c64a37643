"""Sums of exchanges and findings, for each ten minutes."""

from collections.abc import Iterator
from typing import NamedTuple

import sqlalchemy as sa

from cotgate.store.schema import tallies

PERIOD = 600


class Cell(NamedTuple):
    """An exchange's has no `check`, and the `outcome` ok or failed.

    A finding's is `label:L`, `status:S`, `shed` or `further`, and a fact's `KEY:true|false`.
    `shed` is for any skipped check that was lost.
    """

    start: int
    model: str
    policy: str
    check: str
    method: str
    outcome: str


class Sums(NamedTuple):
    replies: int = 0
    weight: float = 0
    squares: float = 0
    calls: int = 0
    tokens: int = 0


def answering_models(connection: sa.Connection, since: float, most: int) -> list[str]:
    """The busiest first."""
    query = sa.select(tallies.c.model).where(tallies.c.start >= since, tallies.c.outcome == "ok")
    query = query.group_by(tallies.c.model).order_by(sa.func.sum(tallies.c["count"]).desc())
    return list(connection.scalars(query.limit(most)))


def read_tallies(connection: sa.Connection, since: int, step: int) -> Iterator[tuple[Cell, Sums]]:
    """Added up for each `step` seconds from `since`. A cell's `start` is the number of its step."""
    groups = [(tallies.c.start - since) // step, *(tallies.c[name] for name in Cell._fields[1:])]
    sums = [sa.func.sum(column) for column in tallies.c if not column.primary_key]
    query = sa.select(*groups, *sums).where(tallies.c.start >= since).group_by(*groups)
    for row in connection.execute(query):
        yield Cell._make(row[: len(groups)]), Sums._make(row[len(groups) :])
