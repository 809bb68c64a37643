"""The drift test on simulated findings: how soon it sees a rise, and how often a false one.

It is looked at after every finding, which is the most that a gateway does.
"""

import argparse
import random
import statistics

from cotgate.config.schema import AlertsConfig
from cotgate.monitoring.drift import Watch
from cotgate.stats import rate

DEFAULTS = AlertsConfig()


def alerts_in(rates: list[float], seed: int) -> list[int]:
    """The numbers of the findings at which an alert was raised, up to the first after a rise."""
    generator, watch, found = random.Random(seed), Watch(), []
    for number, chance in enumerate(rates, 1):
        change = watch.add(generator.random() < chance, 1, DEFAULTS.false_alarm, DEFAULTS.min_rise)
        if change and change.rise > 0:
            found.append(number)
            if chance > rates[0]:
                break
    return found


def delays(
    before: float, after: float, history: int, runs: int, patience: int = 2000
) -> list[float]:
    rates = [before] * history + [after] * patience
    seen = ([n - history for n in alerts_in(rates, seed) if n > history] for seed in range(runs))
    return [found[0] if found else float("inf") for found in seen]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--histories", type=int, nargs="+", default=[100, 200, 500, 1000, 5000])
    parser.add_argument("--steady", type=float, nargs="+", default=[0.1])
    options = parser.parse_args()
    print(
        "| Findings at 10% before the rise to 40% | Median delay (quartiles) | Alert within 2,000 |"
    )
    print("|---|---|---|")
    for history in options.histories:
        found = sorted(delays(0.1, 0.4, history, options.runs))
        low, high = found[len(found) // 4], found[len(found) * 3 // 4]
        seen = rate(sum(delay < float("inf") for delay in found), len(found))
        print(
            f"| {history:,} | {statistics.median(found):.0f} ({low} to {high}) | {seen} |",
            flush=True,
        )
    for steady in options.steady:
        false = sum(bool(alerts_in([steady] * 10_000, seed)) for seed in range(options.runs))
        share = rate(false, options.runs)
        print(
            f"Steady at {steady:.0%}: {false} of {options.runs} runs of 10,000",
            f"(at most {share.high:.2%})",
        )


if __name__ == "__main__":
    main()
