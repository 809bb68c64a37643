"""Live latency while 5% of the traffic is checked, against no checks, interleaved (Linux).

The two arms of a deployment share its gateway and their arrival times, and differ in the key's
policy. The gateway has a core to itself. All else, a worker too, shares the others.
"""

import argparse
import contextlib
import itertools
import sys
from collections import defaultdict

import uvloop

from benchmarks.overhead.processes import reserve_core
from benchmarks.overhead.records import require_recorded
from benchmarks.overhead.rounds import interleaved
from benchmarks.overhead.tables import print_table, ratios, spread
from benchmarks.scale.deployment import (
    CHECKED,
    SAMPLED,
    UNCHECKED,
    Deployment,
    deployed,
    planted_upstream,
)
from benchmarks.scale.findings import require_checks_done
from benchmarks.scale.traffic import Outcome, ask, at_rate, client, latency_ms, require_whole
from benchmarks.scale.workload import question

WORKERS = {"gateway": 0, "worker": 1}
ARMS = {"no checks": UNCHECKED, "5% checked": SAMPLED}
COLUMNS = ("p50, ms", "p99, ms", "p99 over no checks", "checked", "probes a check")
# A check that had to queue for longer than this many replies has fallen behind.
REPLIES_TO_FINISH = 30


class Bench:
    """A deployment, with a count of what it has done."""

    def __init__(self, deployment: Deployment, rate: float, reply_seconds: float) -> None:
        self._deployment, self._rate = deployment, rate
        self._seconds_to_finish = 2 + REPLIES_TO_FINISH * reply_seconds
        self._answered = self.checks = self.probes = 0

    async def traffic(self, key: str, requests: int, seed: int = 0) -> list[Outcome]:
        (gateway,) = self._deployment.gateways
        async with client() as session:
            outcomes = await at_rate(
                self._rate, requests, lambda n: ask(session, gateway, key, question(n)), seed
            )
        require_whole(outcomes)
        self._answered += requests
        await require_recorded(self._deployment.store, self._answered)
        totals = await require_checks_done(self._deployment, self._seconds_to_finish)
        self.checks, self.probes = totals
        return outcomes

    async def warm_up(self) -> None:
        """The first checks load their code, and learn how the upstream takes a prefill."""
        await self.traffic(CHECKED, 10)
        self._warm = self.checks, self.probes

    def since_warm_up(self) -> tuple[int, int]:
        return self.checks - self._warm[0], self.probes - self._warm[1]


def report(benches: dict[str, Bench], results: dict[tuple[str, str], list[list[Outcome]]]) -> None:
    def by_round(place: str, arm: str, quantile: float) -> list[float]:
        return [latency_ms(outcomes, quantile) for outcomes in results[place, arm]]

    rows = []
    for place, arm in itertools.product(benches, ARMS):
        p50, p99 = by_round(place, arm, 0.5), by_round(place, arm, 0.99)
        rows.append([f"checks on the {place}: {arm}", spread(p50, 1), spread(p99, 1)])
        if ARMS[arm] == SAMPLED:
            checks, probes = benches[place].since_warm_up()
            if not checks:
                sys.exit("Nothing was checked. Send more requests.")
            share = checks / sum(map(len, results[place, arm]))
            over = ratios(p99, by_round(place, "no checks", 0.99))
            rows[-1] += [over, f"{checks:,} ({share:.1%})", f"{probes / checks:.1f}"]
    print_table(["", *COLUMNS], rows)


async def run(options: argparse.Namespace) -> None:
    cores, requests = {reserve_core()}, round(options.rate * options.seconds)
    results: dict[tuple[str, str], list[list[Outcome]]] = defaultdict(list)
    async with contextlib.AsyncExitStack() as stack:
        upstream = await stack.enter_async_context(planted_upstream(options.reply_seconds))
        benches = {}
        for place in options.places:
            deploying = deployed(upstream.url, workers=WORKERS[place], gateway_cores=cores)
            deployment = await stack.enter_async_context(deploying)
            benches[place] = Bench(deployment, options.rate, options.reply_seconds)
            await benches[place].warm_up()
        for place, arm in interleaved(itertools.product(benches, ARMS), options.rounds):
            rounds = results[place, arm]
            rounds.append(await benches[place].traffic(ARMS[arm], requests, seed=len(rounds)))
    report(benches, results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--rate", type=float, default=200, help="requests a second")
    parser.add_argument("--seconds", type=float, default=6, help="for each arm in each round")
    parser.add_argument("--reply-seconds", type=float, default=0.2, help="for a probe too")
    parser.add_argument("--places", nargs="+", choices=WORKERS, default=list(WORKERS))
    uvloop.run(run(parser.parse_args()))


if __name__ == "__main__":
    main()
