"""Marks, by which a stage finds an earlier exchange again."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "marks",
        sa.Column("exchange_id", sa.String, primary_key=True),
        sa.Column("mark", sa.String, primary_key=True),
    )
    op.create_index("marks_by_mark", "marks", ["mark", "exchange_id"])
