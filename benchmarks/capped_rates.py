"""Whether the report's interval covers the true rate when a cap affords a tenth of the checks.

Replies and the costs of their checks are simulated. The cap, the sampling and the report's sums
are the gateway's own. Half the replies are decorative, and their checks cost a ninth of the others.
"""

import argparse
import random
import statistics
from collections import deque
from dataclasses import dataclass

from cotgate import CheckSpec
from cotgate.access.caps import CapBalance, RunningCost, SpendingCap
from cotgate.checks.sampling import draw
from cotgate.reporting.summary import CheckTally
from cotgate.text import Json

SPEC = CheckSpec("simulated", lambda _: None, ("decorative", "load_bearing"))
LIVE_TOKENS = 500
COSTS = {"decorative": 100, "load_bearing": 900}
MEAN_COST = statistics.mean(COSTS.values())


@dataclass(frozen=True)
class Case:
    """`order` is mixed, or the label that fills the first half. A check lasts `lag` replies."""

    title: str
    order: str = "mixed"
    lag: int = 5
    hours: float | None = None

    def cap(self, replies: int) -> SpendingCap:
        if self.hours is None:
            return SpendingCap(share=0.1 * MEAN_COST / LIVE_TOKENS, allowance=0)
        return SpendingCap(tokens_per_hour=int(0.1 * replies * MEAN_COST / max(self.hours, 1)))


CASES = (
    Case("`share`, replies mixed"),
    Case("`share`, decorative replies first", "decorative"),
    Case("`share`, decorative replies last", "load_bearing"),
    Case("`share`, a check lasts 100 replies", lag=100),
    Case("`tokens_per_hour`, over 5 hours", hours=5),
    Case("`tokens_per_hour`, in one minute", hours=1 / 60),
    Case("`tokens_per_hour`, in one minute, decorative last", "load_bearing", hours=1 / 60),
)


def simulate(case: Case, replies: int, seed: int) -> Json:
    """What `cotgate report --json` would give for the check."""
    random.seed(seed)
    labels = list(SPEC.labels) * (replies // 2)
    random.shuffle(labels)
    if case.order != "mixed":
        labels.sort(key=lambda label: label != case.order)
    now = 1e9
    balance, tally = CapBalance(case.cap(replies), clock=lambda: now), CheckTally(SPEC)
    running: deque[tuple[int, RunningCost, str, float]] = deque()

    def finish(cost: RunningCost, label: str, weight: float) -> None:
        cost.add(round(COSTS[label] * random.uniform(0.5, 1.5)))
        balance.end(cost)
        tally.add(_row("done", weight, label=label, input_tokens=cost.tokens))

    for number, label in enumerate(labels):
        now += (case.hours or 1) * 3600 / replies
        while running and running[0][0] <= number:
            finish(*running.popleft()[1:])
        balance.add_exchange(LIVE_TOKENS, 1)
        if not (drawn := draw(random.random(), 1, balance)):
            continue
        if drawn.affordable and (cost := balance.begin(LIVE_TOKENS)):
            running.append((number + case.lag, cost, label, drawn.weight))
        else:
            tally.add(_row("skipped", drawn.weight, reason="spending_cap"))
    for check in running:
        finish(*check[1:])
    return tally.json()


def decorative_in(report: Json) -> Json:
    return report["methods"][0]["labels"]["decorative"]


def covers(report: Json) -> bool:
    return decorative_in(report)["low"] <= 0.5 <= decorative_in(report)["high"]


def _row(status: str, weight: float, **given: object) -> Json:
    blank = {"label": None, "reason": None, "calls": 0, "input_tokens": 0, "output_tokens": 0}
    return blank | {"status": status, "weight": weight, "facts": {}} | given


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--replies", type=int, default=2000)
    options = parser.parse_args()
    print("| Cap and traffic | Covers 50% | Rate | Interval's width | Lost | Spent, of the cap |")
    print("|---|---|---|---|---|---|")
    for case in CASES:
        reports = [simulate(case, options.replies, seed) for seed in range(options.runs)]
        found = [decorative_in(report) for report in reports]
        spent = [report["tokens"] / (0.1 * options.replies * MEAN_COST) for report in reports]
        print(
            f"| {case.title} | {sum(map(covers, reports))} of {options.runs}",
            f"{statistics.mean(each['value'] for each in found):.1%}",
            f"{100 * statistics.mean(each['high'] - each['low'] for each in found):.0f} points",
            f"{statistics.mean(report['lost']['share'] for report in reports):.1%}",
            f"{statistics.mean(spent):.0%}, at most {max(spent):.0%} |",
            sep=" | ",
            flush=True,
        )


if __name__ == "__main__":
    main()
