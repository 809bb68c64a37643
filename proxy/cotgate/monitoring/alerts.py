"""Drift watches, which all workers share through the store, and the alerts that they raise."""

import asyncio
import logging
import time
from collections.abc import Mapping
from typing import NamedTuple

import aiohttp
import msgspec
import sqlalchemy as sa
import yarl

from cotgate.config.schema import AlertsConfig
from cotgate.monitoring.drift import Change, Watch
from cotgate.store.dialects import upsert
from cotgate.store.schema import alerts, watches
from cotgate.text.jsontext import Json
from cotgate.upstreams.http import proxy_for

log = logging.getLogger("cotgate")
_WEBHOOK_WAITS = (0, 1, 5, 25)
_WEBHOOK_TIMEOUT = aiohttp.ClientTimeout(total=10)
_SLACK_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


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
            connection.execute(alerts.insert().values(raised[-1]._asdict()))
    return raised


def read_alerts(connection: sa.Connection, since: float) -> list[Alert]:
    """Those that were in force at any time after `since`, newest first."""
    query = alerts.select().where(alerts.c.until > since).order_by(alerts.c.raised.desc())
    return [
        Alert(row.model, row.signal, row.raised, row.until, Change(*map(tuple, row.change)))
        for row in connection.execute(query)
    ]


def firing(connection: sa.Connection) -> dict[tuple[str, str], bool]:
    """For everything that is watched."""
    watched = connection.execute(sa.select(watches.c.model, watches.c.signal))
    state = dict.fromkeys(watched, False)
    return state | {
        (alert.model, alert.signal): True for alert in read_alerts(connection, time.time())
    }


async def announce(
    session: aiohttp.ClientSession, config: AlertsConfig, alert: Alert, title: str
) -> bool:
    """Whether it reached the webhook, if there is one. Slack reads `text`, and ignores the rest."""
    text = f"cotgate: {alert.model}: {alert.describe(title)}"
    log.warning("drift alert: %r", text)
    if config.webhook is None:
        return True
    link = f" {config.console_url}" if config.console_url else ""
    sides = {
        name: {"hits": hits, "count": count}
        for name, (hits, count) in alert.change._asdict().items()
    }
    facts: Json = {"model": alert.model, "signal": alert.signal, "raised": alert.raised} | sides
    body = {"text": text.translate(_SLACK_ESCAPES) + link, "mrkdwn": False, "cotgate": facts}
    url, cause = config.webhook.get_secret_value(), ""
    for wait in _WEBHOOK_WAITS:
        await asyncio.sleep(wait)
        try:
            async with session.post(
                url,
                json=body,
                timeout=_WEBHOOK_TIMEOUT,
                allow_redirects=False,
                proxy=proxy_for(yarl.URL(url)),
            ) as reply:
                if reply.status < 300:
                    return True
                cause = f"status {reply.status}"
        except (aiohttp.ClientError, OSError) as error:
            cause = type(error).__name__  # Its text would quote the address, which is a secret.
    log.error("the drift alert did not reach the webhook: %s", cause)
    return False
