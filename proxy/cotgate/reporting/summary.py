"""What the findings in a store add up to, for each model."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import sqlalchemy as sa

from cotgate.checks.spec import CheckSpec, Fact
from cotgate.pipeline.exchange import earliest_id
from cotgate.reporting.intervals import rate
from cotgate.store.rows import Row
from cotgate.store.schema import exchanges, findings, learning
from cotgate.text.jsontext import Json


@dataclass
class FactTally:
    totals: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    counts: Counter[str] = field(default_factory=Counter)
    names: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    def add(self, key: str, value: object) -> None:
        if isinstance(value, str):
            self.names[key][value] += 1
        elif isinstance(value, int | float):
            self.totals[key] += value
            self.counts[key] += 1

    def json(self) -> Json:
        means = {key: rate(self.totals[key], n)._asdict() for key, n in self.counts.items()}
        return {"rates": means, "classes": {key: _shares(c) for key, c in self.names.items()}}


class CheckTally:
    """Takes findings one at a time, so any number of them fits in memory."""

    def __init__(self, spec: CheckSpec | None) -> None:
        self._facts: tuple[Fact, ...] = spec.facts if spec else ()
        self._labels = spec.labels if spec else ()
        self._statuses: Counter[str] = Counter()
        self._reasons: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._overall = FactTally()
        self._methods: dict[tuple[object, ...], tuple[Counter[str], FactTally]] = {}
        self._calls = 0
        self._tokens = 0

    def add(self, finding: Row) -> None:
        facts, status = finding["facts"], finding["status"]
        self._statuses[status] += 1
        self._calls += finding["calls"]
        self._tokens += finding["input_tokens"] + finding["output_tokens"]
        if finding["reason"]:
            self._reasons[finding["label"] or status][finding["reason"]] += 1
        for key in self._keys("overall"):
            self._overall.add(key, facts.get(key))
        if status == "done":
            method = tuple(facts.get(key) for key in self._keys("method"))
            blank = Counter(dict.fromkeys(self._labels, 0)), FactTally()
            labels, results = self._methods.setdefault(method, blank)
            labels[finding["label"]] += 1
            for key in self._keys("result"):
                results.add(key, facts.get(key))

    def json(self) -> Json:
        methods = [
            {
                "method": dict(zip(self._keys("method"), method, strict=True)),
                "findings": labels.total(),
                "labels": _shares(labels),
                **results.json(),
            }
            for method, (labels, results) in self._methods.items()
        ]
        return {
            "statuses": dict(self._statuses),
            "reasons": {outcome: dict(reasons) for outcome, reasons in self._reasons.items()},
            "calls": self._calls,
            "tokens": self._tokens,
            "methods": methods,
            **self._overall.json(),
        }

    def _keys(self, role: str) -> list[str]:
        return [fact.key for fact in self._facts if fact.role == role]


def summarise(connection: sa.Connection, specs: Mapping[str, CheckSpec], since: float = 0) -> Json:
    """Checks on demand are kept apart from sampled ones, since someone chose their replies."""
    recent = exchanges.c.id >= earliest_id(since)
    blank = {"exchanges": 0, "live_tokens": 0, "estimated": False, "learning_tokens": 0}
    models: defaultdict[str, Json] = defaultdict(lambda: blank | {"checks": []})
    spent = sa.func.sum(exchanges.c.input_tokens + exchanges.c.output_tokens)
    live = sa.select(exchanges.c.model, sa.func.count(), spent, sa.func.max(exchanges.c.estimated))
    live = live.where(recent, exchanges.c.origin == "live").group_by(exchanges.c.model)
    for model, count, tokens, estimated in connection.execute(live):
        models[model] |= {"exchanges": count, "live_tokens": tokens, "estimated": bool(estimated)}
    spent = sa.func.sum(learning.c.input_tokens + learning.c.output_tokens)
    learnt = sa.select(learning.c.model, spent).where(learning.c.created >= since)
    for model, tokens in connection.execute(learnt.group_by(learning.c.model)):
        models[model]["learning_tokens"] = tokens

    tallies: dict[tuple[str, str, str], CheckTally] = {}
    columns = [column for column in findings.c if column.name != "detail"]
    joined = findings.join(exchanges, findings.c.exchange_id == exchanges.c.id)
    query = sa.select(exchanges.c.model, exchanges.c.origin, *columns).select_from(joined)
    for row in connection.execute(query.where(recent)).mappings():
        group = (row["model"], row["check"], row["origin"])
        if group not in tallies:
            tallies[group] = CheckTally(specs.get(row["check"]))
        tallies[group].add(row)
    for (model, check, origin), tally in sorted(tallies.items()):
        models[model]["checks"].append({"check": check, "origin": origin, **tally.json()})
    return {"models": [{"model": name, **models[name]} for name in sorted(models)]}


def _shares(counts: Counter[str]) -> Json:
    total = counts.total()
    return {name: {"count": n, **rate(n, total)._asdict()} for name, n in counts.items()}
