"""What an audit's results add up to. They are taken one at a time, and few are kept."""

import bisect
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from cotgate.audit.result import Result
from cotgate.core.finding import Finding
from cotgate.plugin.checks import CheckSpec
from cotgate.reporting.summary import CheckTally
from cotgate.reporting.verdicts import VerdictTally
from cotgate.stats.intervals import rate
from cotgate.text.jsontext import Json
from cotgate.text.tokens import Tokens

_EXAMPLES = 5


class Example(NamedTuple):
    score: float
    result: Result
    finding: Finding


class CheckTotals:
    """`worst` has the lowest scores, the earliest row first among equals."""

    def __init__(self, spec: CheckSpec) -> None:
        self.worst: list[Example] = []
        self._spec = spec
        self._tally = CheckTally(spec)
        self._labels = dict.fromkeys(spec.labels, 0)
        self._unchecked = 0
        self._grades: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def add(self, result: Result, finding: Finding) -> None:
        row = msgspec.structs.asdict(finding) | msgspec.structs.asdict(finding.usage)
        self._tally.add(row | {"facts": self._spec.facts_in(finding.detail)})
        if finding.status != "done" or finding.label is None:
            self._unchecked += 1
            return
        self._labels[finding.label] += 1
        if result.grade:
            self._grades[finding.label][result.grade] += 1
        if finding.score is not None:
            bisect.insort(self.worst, Example(finding.score, result, finding), key=_score)
            del self.worst[_EXAMPLES:]

    def json(self) -> Json:
        by_label = {label: _accuracy(self._grades[label]) for label in self._labels}
        return self._tally.json() | {
            "check": self._spec.name,
            "labels": self._labels,
            "unchecked": self._unchecked,
            "accuracy_by_label": {label: found for label, found in by_label.items() if found},
        }


class ModelTotals:
    """`misses` has the first answers that were not right."""

    def __init__(self, specs: Sequence[CheckSpec]) -> None:
        self.checks = {spec.name: CheckTotals(spec) for spec in specs}
        self.misses: list[Result] = []
        self.grades: Counter[str] = Counter()
        self.first_ambiguous: Result | None = None
        self.first_failure: str | None = None
        self.rows = self.failed = self.calls = self.logged = 0
        self.usage = Tokens()

    def add(self, result: Result) -> None:
        self.rows += 1
        self.calls += result.all_calls
        self.usage += result.all_usage
        self.logged += result.logged
        self.failed += result.failure is not None
        self.first_failure = self.first_failure or result.failure
        if result.grade:
            self.grades[result.grade] += 1
        if result.grade == "ambiguous":
            self.first_ambiguous = self.first_ambiguous or result
        if result.grade not in (None, "right", "not_comparable") and len(self.misses) < _EXAMPLES:
            self.misses.append(result)
        for finding in result.findings:
            self.checks[finding.check].add(result, finding)

    def json(self) -> Json:
        checks = [check.json() for check in self.checks.values()]
        return {
            "rows": self.rows,
            "labels": checks[0]["labels"],
            "logged": self.logged,
            "failed": self.failed,
            "accuracy": _accuracy(self.grades),
            "grades": dict(sorted(self.grades.items())),
            "calls": self.calls,
            "usage": msgspec.structs.asdict(self.usage),
            "checks": checks,
        }


class Totals:
    def __init__(self, models: Sequence[str], specs: Sequence[CheckSpec]) -> None:
        self.specs = specs
        self.models = {model: ModelTotals(specs) for model in models}
        self._verdicts = VerdictTally(specs[0].remedies)
        self._rows = self._bad_rows = self._last_row = 0

    def add(self, result: Result) -> None:
        """Results come in the order of their rows."""
        if result.model is None:
            self._bad_rows += 1
        else:
            self._rows += result.row != self._last_row
            self.models[result.model].add(result)
            first = result.findings[0]
            self._verdicts.add(first.status, first.label, first.reason)
        self._last_row = result.row

    def json(self) -> Json:
        """Checks may share a label's name, so the figures over all models are the first check's."""
        models = [{"model": name, **totals.json()} for name, totals in self.models.items()]
        firsts = [model["checks"][0] for model in models]
        return {
            "verdicts": self._verdicts.json(),
            "rows": self._rows,
            "bad_rows": self._bad_rows,
            "labels": {x: sum(c["labels"][x] for c in firsts) for x in self.specs[0].labels},
            "unchecked": sum(check["unchecked"] for check in firsts),
            "models": models,
        }


def _score(example: Example) -> float:
    return example.score


def _accuracy(grades: Counter[str]) -> Json | None:
    """An answer that can't be read is the model's fault; an expected one is not."""
    graded = grades.total() - grades["not_comparable"]
    return rate(grades["right"], graded)._asdict() if graded else None
