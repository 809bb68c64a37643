"""Pending checks are leased to a process. When it dies, another takes them over."""

import time
from typing import NamedTuple

import sqlalchemy as sa

from cotgate.checks.finding import Occasion
from cotgate.pipeline.exchange import Exchange
from cotgate.pipeline.request import Request
from cotgate.store.rows import outline_of, restore_exchange
from cotgate.store.schema import exchanges, findings

LEASE_SECONDS = 6.0
_PENDING = findings.c.status == "pending"


class Orphan(NamedTuple):
    """`outline` is the exchange without any text, and `exchange` None if none was stored."""

    slot: str
    check: str
    occasion: Occasion
    outline: Exchange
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
        .returning(*key, findings.c.check, *(findings.c[name] for name in Occasion._fields))
    )
    orphans = []
    for exchange_id, slot, check, *occasion in adopted.all():
        found = connection.execute(exchanges.select().where(exchanges.c.id == exchange_id))
        row = found.mappings().first()
        outline = outline_of(row) if row else Exchange(Request({}), id=exchange_id)
        exchange = restore_exchange(row) if row else None
        orphans.append(Orphan(slot, check, Occasion(*occasion), outline, exchange))
    return orphans
