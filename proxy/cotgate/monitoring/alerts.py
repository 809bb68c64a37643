"""Drift watches, which all workers share through the store, and the alerts that they raise."""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from cotgate.config.schema import AlertsConfig
from cotgate.monitoring.drift import Change, Watch
from cotgate.store.dialects import upsert
from cotgate.store.schema import alerts, watches


class Alert(NamedTuple):
    model: str
    signal: str
    raised: float
    until: float
    change: Change

    def describe(self, title: str) -> str:
        before, after = (f"{hits / count:.0%} of {count:,}" for hits, count in self.change)
        return f"{title} rose from {before} to {after}."


def feed(
    connection: sa.Connection, seen: Mapping[tuple[str, str], list[int]], config: AlertsConfig
) -> list[Alert]:
    """`seen` has the hits and the replies since the last call, by model and signal."""
    raised, now = [], time.time()
    for (model, signal), (hits, count) in sorted(seen.items()):
        key = {"model": model, "signal": signal}
        # SQLite locks at this write and PostgreSQL at the read, so no one comes in between.
        blank = upsert(connection.dialect.name, watches).values(key | {"state": {}})
        connection.execute(blank.on_conflict_do_nothing())
        state = connection.scalar(sa.select(watches.c.state).filter_by(**key).with_for_update())
        watch = msgspec.convert(state, Watch)
        change = watch.add(hits, count, config.false_alarm, config.min_rise)
        connection.execute(watches.update().filter_by(**key).values(state=watch))
        if change:
            connection.execute(
                alerts.update().filter_by(**key).where(alerts.c.until > now).values(until=now)
            )
        if change and change.rise > 0:
            raised.append(Alert(model, signal, now, now + config.hold_hours * 3600, change))
            send_at = now if config.webhook else None
            connection.execute(alerts.insert().values(**raised[-1]._asdict(), send_at=send_at))
    return raised


def read_alerts(connection: sa.Connection, since: float) -> list[Alert]:
    """Those that were in force at any time after `since`, newest first."""
    query = alerts.select().where(alerts.c.until > since).order_by(alerts.c.raised.desc())
    return [alert_in(row) for row in connection.execute(query)]


def alert_in(row: sa.Row[Any]) -> Alert:
    return Alert(row.model, row.signal, row.raised, row.until, Change(*map(tuple, row.change)))


def firing(connection: sa.Connection) -> dict[tuple[str, str], bool]:
    """For everything that is watched."""
    watched = connection.execute(sa.select(watches.c.model, watches.c.signal))
    state = dict.fromkeys(watched, False)
    return state | {
        (alert.model, alert.signal): True for alert in read_alerts(connection, time.time())
    }
