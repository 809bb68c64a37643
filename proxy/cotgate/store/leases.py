"""Pending checks are leased to a process. When it dies, another takes them over."""

import time
from typing import NamedTuple

import sqlalchemy as sa

from cotgate.pipeline.exchange import Exchange
from cotgate.store.rows import restore_exchange
from cotgate.store.schema import exchanges, findings

LEASE_SECONDS = 6.0
_PENDING = findings.c.status == "pending"


class Orphan(NamedTuple):
    exchange_id: str
    slot: str
    check: str
    exchange: Exchange | None


def renew(connection: sa.Connection, owner: str, until: float) -> None:
    owned = findings.update().where(_PENDING, findings.c.lease_owner == owner)
    connection.execute(owned.values(lease_until=until))


def renew_and_adopt(connection: sa.Connection, owner: str, most: int) -> list[Orphan]:
    if connection.execute(sa.select(findings.c.slot).where(_PENDING).limit(1)).first() is None:
        return []
    now = time.time()
    renew(connection, owner, now + LEASE_SECONDS)
    key = (findings.c.exchange_id, findings.c.slot)
    lapsed = sa.select(*key).where(_PENDING, findings.c.lease_until < now).limit(most)
    adopted = connection.execute(
        findings.update()
        .where(sa.tuple_(*key).in_(lapsed))
        .values(lease_owner=owner, lease_until=now + LEASE_SECONDS)
        .returning(*key, findings.c.check)
    )
    orphans = []
    for exchange_id, slot, check in adopted.all():
        found = connection.execute(exchanges.select().where(exchanges.c.id == exchange_id))
        row = found.mappings().first()
        orphans.append(Orphan(exchange_id, slot, check, restore_exchange(row) if row else None))
    return orphans
