"""`--fail-under`: the share of rows that must pass."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cotgate.errors import ConfigError, suggest
from cotgate.plugin.checks import CheckSpec
from cotgate.text.jsontext import Json


@dataclass(frozen=True)
class Threshold:
    """`passing` has the labels that pass, by check."""

    share: float
    passing: Mapping[str, Sequence[str]]

    @classmethod
    def of(cls, share: float, labels: Sequence[str], specs: Sequence[CheckSpec]) -> "Threshold":
        """A check that has none of `labels` passes with the first that it declares."""
        if not 0 <= share <= 1:
            raise ConfigError(f"--fail-under {share:g}: give a share from 0 to 1, such as 0.8.")
        known = {label for spec in specs for label in spec.labels}
        for label in labels:
            if label not in known:
                raise ConfigError(f'--pass: unknown label "{label}". {suggest(label, known)}')
        passing = {s.name: [x for x in s.labels if x in labels] or s.labels[:1] for s in specs}
        return cls(share, passing)

    def evaluate(self, summary: Json) -> Json:
        """Rows that were unreadable, skipped or failed count in the total, and never pass.

        An unreadable row may be any model's, so it counts against each.
        """
        outcomes = []
        for model in summary["models"]:
            total = model["rows"] + summary["bad_rows"]
            for check in model["checks"]:
                labels = self.passing[check["check"]]
                count = sum(check["labels"][label] for label in labels)
                outcome = {"model": model["model"], "check": check["check"], "labels": list(labels)}
                outcome |= {"count": count, "of": total, "passed": count / total >= self.share}
                outcomes.append(outcome)
        passed = all(outcome["passed"] for outcome in outcomes)
        return {"share": self.share, "passed": passed, "outcomes": outcomes}


def describe_outcomes(evaluation: Json) -> list[tuple[bool, str]]:
    """Whether each model passed each check, and a sentence that says so."""
    return [
        (
            each["passed"],
            f"{'Passed' if each['passed'] else 'Failed'}: {each['model']}, {each['check']}: "
            f"{each['count']:,} of {each['of']:,} rows ({each['count'] / each['of']:.1%}) are "
            f"{' or '.join(each['labels'])}; {evaluation['share'] * 100:g}% must be.",
        )
        for each in evaluation["outcomes"]
    ]
