"""On PostgreSQL, names sort by their bytes, as on SQLite. Paging and retention depend on it."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

_TABLES = (
    "exchanges findings learning marks outcomes keys spending tallies watches alerts reviews "
    "policies".split()
)


def upgrade() -> None:
    if op.get_bind().dialect.name != "postgresql":
        return
    for table in _TABLES:
        for column in sa.inspect(op.get_bind()).get_columns(table):
            if isinstance(column["type"], sa.String):
                op.alter_column(table, column["name"], type_=sa.String(collation="C"))
