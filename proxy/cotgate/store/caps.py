"""The balances of spending caps, stored so that they outlast a restart and gateways share them."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import asdict, fields

import sqlalchemy as sa

from cotgate.access.caps import ALL_TIME, MINUTES_KEPT, ByMinute, CapBalance, CapSums
from cotgate.background import in_background
from cotgate.store.dialects import upsert
from cotgate.store.schema import caps
from cotgate.store.writer import Writer

_SAVE_SECONDS = 0.5
_SUMS = [field.name for field in fields(CapSums)]
CapBalances = Mapping[str, CapBalance]


@contextlib.asynccontextmanager
async def saving_caps(writer: Writer, balances: Callable[[], CapBalances]) -> AsyncIterator[None]:
    """`balances` gives those of the present config, by the slot of their check."""

    async def keep_saving() -> None:
        while True:
            await asyncio.sleep(_SAVE_SECONDS)
            await asyncio.shield(_save(writer, balances()))

    await _save(writer, balances())
    try:
        async with in_background(keep_saving()):
            yield
    finally:
        await writer.briefly(_save(writer, balances()))


async def _save(writer: Writer, balances: CapBalances) -> None:
    if not balances:
        return
    # In one order on every replica, so that they can't deadlock.
    unsaved = {slot: balances[slot].take_unsaved() for slot in sorted(balances)}
    stored = await writer.transact(
        lambda c: {
            slot: _add_and_read(c, slot, balances[slot], new) for slot, new in unsaved.items()
        }
    )
    for slot, balance in balances.items():
        if stored is None:
            balance.not_saved(unsaved[slot])
        else:
            balance.saved(stored[slot])


def _add_and_read(
    connection: sa.Connection, slot: str, balance: CapBalance, new: ByMinute
) -> ByMinute:
    """Another `share` or `allowance` starts from nothing. The hour's spending counts under any."""
    terms = f"{balance.cap.share} {balance.cap.allowance}"
    oldest = int(time.time() // 60) - MINUTES_KEPT
    ours, by_minute = caps.c.slot == slot, caps.c.minute != ALL_TIME
    if new:
        insert = upsert(connection.dialect.name, caps)
        sums = {name: caps.c[name] + insert.excluded[name] for name in _SUMS}
        adding = insert.on_conflict_do_update(index_elements=list(caps.primary_key), set_=sums)
        rows = [
            {"slot": slot, "terms": "" if minute else terms, "minute": minute} | asdict(new[minute])
            for minute in sorted(new)
        ]
        connection.execute(adding, rows)
        connection.execute(caps.delete().where(ours, by_minute, caps.c.minute < oldest))
    query = sa.select(caps.c.minute, *(caps.c[name] for name in _SUMS))
    found = connection.execute(query.where(ours, caps.c.terms.in_(["", terms])))
    return {minute: CapSums(*sums) for minute, *sums in found}
