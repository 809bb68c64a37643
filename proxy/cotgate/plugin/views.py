"""How a plugin has its findings shown, in the console and in the evidence report."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from cotgate.store.outcomes import Outcome
from cotgate.text.jsontext import Json


class Meaning(NamedTuple):
    """A label in plain words, for the console and the evidence report.

    `title` is its short name, `says` a sentence on what it means, and `next_step` one on what to do
    about it. A finding whose label has the `tone` `bad` goes in the review queue.
    """

    title: str
    says: str
    tone: Literal["good", "bad", "neutral"] = "neutral"
    next_step: str = ""


@dataclass(frozen=True)
class View:
    """How the findings of the check or stage named `check` are shown.

    `method` and `limits` tell a newcomer what it does, and what it can't show. `labels` has a
    `Meaning` for each label, and `probes` has words for each `kind` in `detail["probes"]`.

    `template` is Jinja source that gets a finding's `detail`, and the macros in `show`. With
    `summarise`, it also gets the exchange's `truth`, and the `summary` of the model's latest
    outcomes. A stage that `revises` takes `original` and `edited`, which the playground sends.
    """

    check: str
    title: str
    method: str = ""
    limits: str = ""
    labels: Mapping[str, Meaning] = field(default_factory=dict)
    template: str = ""
    summarise: Callable[[Iterable[Outcome], Json], Json | None] | None = None
    revises: bool = False
    probes: Mapping[str, str] = field(default_factory=dict)

    def meaning(self, label: str | None, status: str = "done") -> Meaning:
        """The words for a label, or for `status` if there is none. Any name gets some."""
        name = label or status
        usual = _USUAL.get(name) or Meaning(name.replace("_", " ").capitalize(), "")
        return self.labels.get(name, usual)


class Views(dict[str, View]):
    def __missing__(self, check: str) -> View:
        return View(check, check.replace("_", " ").capitalize())


_USUAL = {
    "inconclusive": Meaning("No verdict", "The check ran, but its evidence does not decide it."),
    "pending": Meaning("Waiting", "The check has not ended yet."),
    "skipped": Meaning("Not checked", "The check does not apply, or had no budget."),
    "failed": Meaning("Check failed", "The check could not be carried out."),
}
