"""A long run of good and bad traffic, watching memory, tasks and sockets (Linux).

It exits with 1 if memory grows after the warm-up, or if anything is left once the traffic stops.
"""

import argparse
import asyncio
from functools import partial

import uvloop

from benchmarks.overhead.records import query
from benchmarks.overhead.tables import print_table, spread
from benchmarks.overhead.waiting import eventually
from benchmarks.scale.claims import Claim, conclude
from benchmarks.scale.deployment import Deployment, deployed, planted_upstream
from benchmarks.scale.mixture import KINDS, REPLY_SECONDS, Mixture
from benchmarks.scale.node import Node
from benchmarks.scale.traffic import at_rate, client, tally
from benchmarks.scale.vitals import History, Vitals

SAMPLES = 240
WARM_UP = 0.25
FINISH_SECONDS = 30


async def at_rest(node: Node, upstream: Node) -> Vitals:
    """The least of a few looks, since periodic work comes and goes."""
    looks = []
    for _ in range(10):
        await asyncio.sleep(0.15)
        looks.append(await Vitals.of(node, upstream))
    return min(looks, key=lambda vitals: vitals.tasks)


async def until_released(history: History, node: Node, upstream: Node, seconds: float) -> None:
    """Idle connections to the upstream are kept for a while, rightly."""

    async def has_nothing_left() -> bool:
        history.final = await Vitals.of(node, upstream)
        return all(claim.holds for claim in history.nothing_left())

    await eventually(has_nothing_left, seconds, every=0.7)


async def checks_ended(deployment: Deployment) -> Claim:
    finished = await deployment.finishes_checks(FINISH_SECONDS)
    statuses = [status for (status,) in query(deployment.store, "SELECT status FROM findings")]
    return Claim("Every check was done", finished and set(statuses) == {"done"}, tally(statuses))


def report(mixture: Mixture, histories: list[History]) -> None:
    rows = [[name, tally(mixture.endings[name].elements())] for name in KINDS]
    print_table(["Traffic", "endings"], rows)
    rows = [
        [
            history.name,
            spread([vitals.mib for vitals in history.warm], 1),
            f"{history.mib_an_hour:+.1f}",
            *(
                spread([getattr(vitals, held) for vitals in history.warm], 0)
                for held in ("tasks", "sockets", "descriptors")
            ),
        ]
        for history in histories
    ]
    print_table(
        ["After warm-up", "MiB", "MiB an hour", "tasks", "sockets", "other descriptors"], rows
    )


async def run(options: argparse.Namespace) -> list[Claim]:
    seconds = options.minutes * 60
    async with (
        planted_upstream(REPLY_SECONDS) as upstream,
        deployed(upstream.url, workers=int(options.shared)) as deployment,
    ):
        mixture, nodes = Mixture(deployment.gateways[0]), deployment.nodes
        async with client() as session:
            # One of each kind first, so that what starts on first use is no leak.
            await asyncio.gather(*(mixture.send_kind(session, name, 0) for name in KINDS))
            mixture.endings.clear()
            await asyncio.sleep(1)
            await deployment.finishes_checks(FINISH_SECONDS)
            rested = await asyncio.gather(*(at_rest(node, upstream) for node in nodes))
            send = partial(mixture.send, session)
            traffic = asyncio.create_task(
                at_rate(options.rate, round(options.rate * seconds), send)
            )
            samples: list[list[Vitals]] = []
            while not traffic.done():
                samples.append([await Vitals.of(node, upstream) for node in nodes])
                await asyncio.wait([traffic], timeout=seconds / SAMPLES)
            await traffic
        claims = [mixture.ended_as_expected(), await checks_ended(deployment)]
        warming = round(len(samples) * WARM_UP)
        histories = []
        for node, rest, own in zip(nodes, rested, zip(*samples, strict=True), strict=True):
            history = History(node.name, rest, own[:warming], own[warming:], own[-1])
            await until_released(history, node, upstream, options.settle)
            claims += [history.flat_memory(options.growth), *history.nothing_left()]
            histories.append(history)
    report(mixture, histories)
    return claims


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--rate", type=float, default=30, help="requests a second")
    parser.add_argument("--shared", action="store_true", help="PostgreSQL, Redis and a worker")
    parser.add_argument("--growth", type=float, default=3, help="MiB allowed after the warm-up")
    parser.add_argument("--settle", type=float, default=90, help="seconds allowed to let go")
    conclude(uvloop.run(run(parser.parse_args())))


if __name__ == "__main__":
    main()
