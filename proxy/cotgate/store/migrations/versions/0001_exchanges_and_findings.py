"""Exchanges, their findings, and the cost of learning what a server supports."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _optional(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names]


def _tokens() -> list[sa.Column[Any]]:
    counts = ("input_tokens", "output_tokens", "reasoning_tokens", "cached_tokens")
    return _required(sa.BigInteger, *counts) + _required(sa.Boolean, "estimated")


def upgrade() -> None:
    # Large JSON columns come last, so that SQLite need not read them to reach the others.
    op.create_table(
        "exchanges",
        sa.Column("id", sa.String, primary_key=True),
        *_required(sa.Float, "created", "duration"),
        *_required(sa.String, "origin", "model", "policy"),
        *_optional(sa.String, "key", "error", "traceparent"),
        *_required(sa.Boolean, "stream"),
        *_required(sa.Integer, "status"),
        *_tokens(),
        *_optional(sa.JSON, "text"),
    )
    op.create_table(
        "findings",
        sa.Column("exchange_id", sa.String, primary_key=True),
        sa.Column("slot", sa.String, primary_key=True),
        *_required(sa.String, "check", "status"),
        *_optional(sa.String, "label", "reason", "model", "action", "lease_owner"),
        *_optional(sa.Float, "score", "lease_until"),
        *_required(sa.Float, "weight"),
        *_required(sa.Integer, "calls", "choice"),
        *_optional(sa.Integer, "attempt"),
        *_required(sa.Boolean, "further"),
        *_tokens(),
        *_required(sa.JSON, "facts"),
        *_optional(sa.JSON, "detail"),
    )
    op.create_index("findings_by_status", "findings", ["status"])
    op.create_table(
        "learning",
        sa.Column("id", sa.Integer, primary_key=True),
        *_required(sa.Float, "created"),
        *_required(sa.String, "model"),
        *_required(sa.Integer, "calls"),
        *_tokens(),
    )
