"""What capped checks have spent, and which alerts have yet to reach the webhook."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    name = sa.String(collation="C" if op.get_bind().dialect.name == "postgresql" else None)
    op.create_table(
        "caps",
        sa.Column("slot", name, primary_key=True),
        sa.Column("terms", name, primary_key=True),
        sa.Column("minute", sa.BigInteger, primary_key=True),
        *(sa.Column(each, sa.Float, nullable=False) for each in ("live", "spent", "due", "checks")),
    )
    op.add_column("alerts", sa.Column("send_at", sa.Float))
