"""Tallies for the console, drift, reviews and policy versions."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def _required(**kinds: Any) -> list[sa.Column[object]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in kinds.items()]


def _key(*names: str) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.String, primary_key=True) for name in names]


def upgrade() -> None:
    op.create_table(
        "tallies",
        sa.Column("start", sa.BigInteger, primary_key=True),
        *_key("model", "policy", "check", "method", "outcome"),
        *_required(
            count=sa.BigInteger,
            weight=sa.Float,
            squares=sa.Float,
            calls=sa.BigInteger,
            tokens=sa.BigInteger,
        ),
    )
    op.create_table("watches", *_key("model", "signal"), *_required(state=sa.JSON))
    op.create_table(
        "alerts",
        *_key("model", "signal"),
        sa.Column("raised", sa.Float, primary_key=True),
        *_required(until=sa.Float, change=sa.JSON),
    )
    op.create_table(
        "reviews",
        *_key("exchange_id", "slot"),
        *_required(label=sa.String, note=sa.String, created=sa.Float),
    )
    op.create_table("policies", *_key("version"), *_required(stages=sa.JSON))
    op.create_index("findings_by_label", "findings", ["label", "exchange_id"])
