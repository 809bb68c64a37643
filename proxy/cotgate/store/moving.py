"""Copying one store into another, of either kind."""

from collections.abc import Callable

import sqlalchemy as sa

from cotgate.errors import SetupError
from cotgate.store.schema import findings, learning, metadata

_ROWS_AT_ONCE = 200


def copy_store(
    source: sa.Connection, target: sa.Connection, copied: Callable[[str, int], None]
) -> None:
    """As the source was at one moment, and all of it or nothing. `copied` hears of each table."""
    tables = metadata.sorted_tables
    if used := [
        table.name for table in tables if target.scalar(sa.select(sa.exists(table.select())))
    ]:
        raise SetupError(f"The target already has {used[0]}. A store moves only into an empty one.")
    if source.dialect.name == "sqlite":
        source.exec_driver_sql("BEGIN")
    else:
        source.execution_options(isolation_level="REPEATABLE READ")
    for table in tables:
        # The target numbers these rows itself, or its sequence would start among them.
        columns = [column for column in table.c if column is not learning.c.id]
        query = sa.select(*columns).order_by(*table.primary_key)
        rows = source.execute(query.execution_options(yield_per=_ROWS_AT_ONCE))
        for some in rows.mappings().partitions():
            target.execute(table.insert(), [dict(row) for row in some])
        count = sa.select(sa.func.count()).select_from(table)
        if (arrived := target.scalar(count) or 0) != source.scalar(count):
            raise SetupError(f"Only {arrived} {table.name} arrived, so nothing was moved.")
        copied(table.name, arrived)
    # Jobs are not copied, so the pending checks are left for the first gateway to take over.
    target.execute(findings.update().where(findings.c.status == "pending").values(lease_until=0))
    target.commit()
