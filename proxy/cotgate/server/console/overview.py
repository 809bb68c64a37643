"""The overview: the tallies as rates over time, for each model and policy."""

import json
import time
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import sqlalchemy as sa

from cotgate.monitoring.alerts import read_alerts
from cotgate.monitoring.monitor import signal_titles
from cotgate.policy.registry import Registry
from cotgate.stats.intervals import Rate, WeightedMean
from cotgate.store.tallies import Cell, Sums, read_tallies
from cotgate.text.jsontext import Json

_MOST_SHOWN = 24
Tally = tuple[Cell, Sums]


class Period(NamedTuple):
    title: str
    step: int
    steps: int


PERIODS = {
    "4h": Period("4 hours", 600, 24),
    "24h": Period("24 hours", 3600, 24),
    "7d": Period("7 days", 6 * 3600, 28),
    "30d": Period("30 days", 24 * 3600, 30),
}


def overview(connection: sa.Connection, registry: Registry, period: Period) -> Json:
    now = time.time()
    since = (int(now // period.step) + 1 - period.steps) * period.step
    routes: defaultdict[tuple[str, str], list[Tally]] = defaultdict(list)
    for cell, sums in read_tallies(connection, since, period.step):
        routes[cell.model, cell.policy].append((cell, sums))
    busiest = sorted(
        routes, key=lambda route: (-_total(routes[route], "ok", "failed").replies, route)
    )
    titles = signal_titles(registry)
    alerts = [
        {"model": alert.model, "raised": alert.raised, "firing": alert.until > now}
        | {"says": alert.describe(titles.get(alert.signal, alert.signal))}
        for alert in read_alerts(connection, since)[:_MOST_SHOWN]
    ]
    shown = [_route(*route, routes[route], registry) for route in busiest[:_MOST_SHOWN]]
    return {"routes": shown, "left_out": len(routes) - len(shown), "alerts": alerts, "since": since}


def _route(model: str, policy: str, tallies: list[Tally], registry: Registry) -> Json:
    by_check = _grouped(tallies, "check")
    traffic = by_check.pop("", [])
    return {
        "model": model,
        "policy": policy,
        "traffic": _total(traffic),
        "failed": _total(traffic, "failed").replies,
        "checks": [_check(name, by_check[name], registry) for name in sorted(by_check)],
    }


def _check(name: str, tallies: list[Tally], registry: Registry) -> Json:
    spec = registry.specs.get(name)
    labelled = [tally for tally in tallies if tally[0].outcome.startswith("label:")]
    lost_outcomes = ("shed", "status:failed") if name in registry.checks else ()
    lost = [tally for tally in tallies if tally[0].outcome in lost_outcomes]
    methods = [
        {
            "method": json.loads(method),
            "count": _total(found).replies,
            "labels": {
                label: _series(found, f"label:{label}", lost)
                for label in (spec.labels if spec else ())
            },
        }
        for method, found in _grouped(labelled, "method").items()
    ]
    stated = {
        fact.title: (
            [t for t in tallies if t[0].outcome.startswith(f"{fact.key}:")],
            f"{fact.key}:true",
        )
        for fact in (spec.facts if spec else ())
        if fact.role == "overall"
    }
    return {
        "name": name,
        "view": registry.views[name],
        "methods": sorted(methods, key=lambda each: -each["count"]),
        "facts": {title: _series(*found, lost) for title, found in stated.items() if found[0]},
        "done": _total(labelled).replies,
        "skipped": _total(tallies, "status:skipped").replies,
        "failed": _total(tallies, "status:failed").replies,
        "shed": _total(tallies, "shed").replies,
        "cost": _total(tallies),
    }


def _series(tallies: list[Tally], outcome: str, lost: list[Tally]) -> Json:
    lost_in = _grouped(lost, "start")
    steps = {
        step: _share(found, outcome, lost_in.get(step, []))
        for step, found in _grouped(tallies, "start").items()
    }
    whole = _share(tallies, outcome, lost)
    return {
        "rate": whole,
        "count": _total(tallies, outcome).replies,
        "steps": dict(sorted(steps.items())),
    }


def _share(tallies: list[Tally], outcome: str, lost: list[Tally]) -> Rate:
    part, whole, unknown = (
        WeightedMean.of_ones(*sums[:3])
        for sums in (_total(tallies, outcome), _total(tallies), _total(lost))
    )
    return part.among(whole).rate(unknown)


def _total(tallies: Iterable[Tally], *outcomes: str) -> Sums:
    chosen = [sums for cell, sums in tallies if not outcomes or cell.outcome in outcomes]
    return Sums(*map(sum, zip(*chosen, strict=True)))


def _grouped(tallies: Iterable[Tally], field: str) -> dict[Any, list[Tally]]:
    groups: dict[Any, list[Tally]] = {}
    for tally in tallies:
        groups.setdefault(getattr(tally[0], field), []).append(tally)
    return groups
