"""Looking into a store of either kind."""

import sqlalchemy as sa

from cotgate.store.database import database_at
from cotgate.store.schema import metadata


def execute(store, statement):
    engine = database_at(store).connect(create=True)
    with engine.begin() as connection:
        result = connection.execute(sa.text(statement))
        rows = list(map(tuple, result)) if result.returns_rows else None
    engine.dispose()
    return rows


def everything_in(store):
    """For SQLite the files' bytes, so that freed pages count too."""
    if store.startswith("sqlite"):
        path = database_at(store)._path
        return b"".join(file.read_bytes() for file in path.parent.glob(f"{path.name}*"))
    tables = [*metadata.tables, "procrastinate_jobs"]
    return repr([execute(store, f"SELECT * FROM {table}") for table in tables]).encode()
