"""Findings that wait for a reviewer, and what reviewers made of them."""

import time
from collections.abc import Iterable, Iterator

import sqlalchemy as sa

from cotgate.store.rows import Row
from cotgate.store.schema import exchanges, findings, reviews

_OF_FINDING = sa.and_(
    reviews.c.exchange_id == findings.c.exchange_id, reviews.c.slot == findings.c.slot
)
_OF_EXCHANGE = exchanges.c.id == findings.c.exchange_id


def waiting(
    connection: sa.Connection, flagged: Iterable[tuple[str, str]], after: str, most: int
) -> list[Row]:
    """Unreviewed findings of these checks and labels, newest first, with their exchanges."""
    found: list[Row] = []
    exchange_id, _, slot = (after or "~").partition(" ")
    for check, label in flagged:
        query = sa.select(findings.c.exchange_id, findings.c.slot).where(
            ~sa.exists().where(_OF_FINDING)
        )
        query = query.where(findings.c.label == label, findings.c.check == check)
        query = query.where(findings.c.exchange_id <= exchange_id)
        query = query.where(sa.or_(findings.c.exchange_id < exchange_id, findings.c.slot < slot))
        found += connection.execute(
            query.order_by(findings.c.exchange_id.desc(), findings.c.slot.desc()).limit(most)
        ).mappings()
    newest = sorted(found, key=lambda row: (row["exchange_id"], row["slot"]), reverse=True)[:most]
    shown = ("exchange_id", "slot", "check", "label", "attempt", "choice")
    whole = sa.select(exchanges, *(findings.c[name] for name in shown)).join(findings, _OF_EXCHANGE)
    return [
        row
        for key in newest
        for row in connection.execute(
            whole.where(
                findings.c.exchange_id == key["exchange_id"], findings.c.slot == key["slot"]
            )
        ).mappings()
    ]


def set_review(
    connection: sa.Connection, exchange_id: str, slot: str, label: str | None, note: str
) -> None:
    """With no `label`, the review is taken back."""
    connection.execute(
        reviews.delete().where(reviews.c.exchange_id == exchange_id, reviews.c.slot == slot)
    )
    if label:
        row = {"exchange_id": exchange_id, "slot": slot, "label": label, "note": note}
        connection.execute(reviews.insert().values(row | {"created": time.time()}))
    connection.commit()


def reviews_of(connection: sa.Connection, exchange_id: str) -> dict[str, Row]:
    query = reviews.select().where(reviews.c.exchange_id == exchange_id)
    return {row["slot"]: row for row in connection.execute(query).mappings()}


def totals(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> list[Row]:
    """For each check and right label: its `cases`, and those in which the check was `right`."""
    right = sa.func.sum(sa.case((reviews.c.label == findings.c.label, 1), else_=0))
    query = sa.select(
        findings.c.check, reviews.c.label, sa.func.count().label("cases"), right.label("right")
    )
    query = query.select_from(reviews.join(findings, _OF_FINDING).join(exchanges, _OF_EXCHANGE))
    # The subquery has the planner start from the few reviews, and not from the many findings.
    query = query.where(findings.c.exchange_id.in_(sa.select(reviews.c.exchange_id)), *conditions)
    return list(connection.execute(query.group_by(findings.c.check, reviews.c.label)).mappings())


def cases(connection: sa.Connection, check: str, label: str) -> Iterator[Row]:
    verdict = (
        findings.c.label.label("verdict"),
        findings.c.attempt,
        findings.c.choice,
        reviews.c.note,
    )
    query = sa.select(exchanges, *verdict)
    query = query.select_from(reviews.join(findings, _OF_FINDING).join(exchanges, _OF_EXCHANGE))
    yield from connection.execute(
        query.where(findings.c.check == check, reviews.c.label == label)
    ).mappings()
