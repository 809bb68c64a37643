"""Keys and their spending; each exchange's protocol, user and decisions; values on marks."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "keys",
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("digest", sa.String, nullable=False),
        sa.Column("rules", sa.JSON, nullable=False),
        sa.Column("created", sa.Float, nullable=False),
        sa.Column("revoked", sa.Float),
    )
    op.create_table(
        "spending",
        sa.Column("key", sa.String, primary_key=True),
        sa.Column("day", sa.String, primary_key=True),
        sa.Column("tokens", sa.BigInteger, nullable=False),
        sa.Column("money", sa.Float, nullable=False),
    )
    op.add_column(
        "exchanges", sa.Column("protocol", sa.String, nullable=False, server_default="chat")
    )
    op.add_column("exchanges", sa.Column("policy_version", sa.String))
    op.add_column("exchanges", sa.Column("user_digest", sa.String))
    op.add_column("exchanges", sa.Column("decisions", sa.JSON))
    op.add_column("marks", sa.Column("value", sa.JSON))
