"""Large requests, a fifth of them failing, and whether the gateway's memory stays flat (Linux).

Then large images are sent at once. It exits with 1 if memory has grown or a record is lost.
"""

import argparse
import asyncio
import json
from collections import Counter

import aiohttp
import uvloop

from benchmarks.overhead.processes import allocated_mib, peak_mib
from benchmarks.overhead.records import count
from benchmarks.overhead.tables import print_table
from benchmarks.overhead.waiting import eventually
from benchmarks.scale.claims import Claim, conclude
from benchmarks.scale.deployment import CHECKED, SAMPLED, Deployment, deployed, planted_upstream
from benchmarks.scale.node import Node
from benchmarks.scale.traffic import ask, client, tally
from benchmarks.scale.workload import question, with_image

WARM_UP = 100
READINGS = 10
IMAGES, IMAGE_BYTES = 9, 20_000_000
SETTLE_SECONDS = 120
# The fields of each kind of request, and how it must end.
GOOD = [({}, "200"), ({"stream": True}, "200")]
BAD = [
    ({"mishap": "error"}, "500"),
    ({"mishap": "cut", "stream": True}, "200 cut"),
    ({"mishap": "error", "stream": True}, "500"),
    ({"model": "down"}, "502"),
]


def kind_of(number: int) -> tuple[dict[str, object], str]:
    return BAD[number // 5 % len(BAD)] if number % 5 == 4 else GOOD[number % len(GOOD)]


async def send_all(
    session: aiohttp.ClientSession, gateway: Node, numbers: range, options: argparse.Namespace
) -> list[tuple[str, str]]:
    """How each ended, and how it should have."""
    waiting, endings = iter(numbers), []

    async def keep_sending() -> None:
        for number in waiting:
            fields, expected = kind_of(number)
            body = question(number, options.bytes) | fields
            endings.append(((await ask(session, gateway, SAMPLED, body)).ending, expected))

    await asyncio.gather(*(keep_sending() for _ in range(options.clients)))
    return endings


async def settled_mib(deployment: Deployment, sent: int) -> float:
    """Once the records are written and the checks are done."""
    await eventually(
        lambda: count(deployment.store, "exchanges") >= sent, SETTLE_SECONDS, every=0.5
    )
    await deployment.finishes_checks(SETTLE_SECONDS)
    return allocated_mib(deployment.gateways[0].process)


async def run(options: argparse.Namespace) -> list[Claim]:
    async with planted_upstream(0) as upstream, planted_upstream(0) as down:
        await down.stop()
        upstreams = {name: {"url": f"{n.url}/v1"} for name, n in (("up", upstream), ("down", down))}
        price = {"input": 1, "output": 2}
        models = {"m": {"price": price}, "down": {"price": price, "upstream": "down"}}
        settings = {"upstreams": upstreams, "models": models, "record": options.record}
        async with (
            deployed(upstream.url, concurrency=2, **settings) as deployment,
            client() as session,
        ):
            return await measure(deployment, session, options)


async def measure(
    deployment: Deployment, session: aiohttp.ClientSession, options: argparse.Namespace
) -> list[Claim]:
    gateway, total = deployment.gateways[0], options.requests
    step = max(WARM_UP, total // READINGS)
    marks = sorted({min(WARM_UP, total), *range(step, total, step), total})
    endings, readings = [], {}
    for start, end in zip([0, *marks], marks, strict=False):
        endings += await send_all(session, gateway, range(start, end), options)
        readings[end] = await settled_mib(deployment, end)
    print_table(["After requests", "MiB"], [[f"{n:,}", f"{m:.1f}"] for n, m in readings.items()])
    growth, peak = readings[total] - readings[marks[0]], peak_mib(gateway.process)

    image = json.dumps(with_image(IMAGE_BYTES)).encode()
    burst = await asyncio.gather(*(ask(session, gateway, CHECKED, image) for _ in range(IMAGES)))
    after = await settled_mib(deployment, total + IMAGES)
    recorded = count(deployment.store, "exchanges")
    wrong = Counter(pair for pair in endings if pair[0] != pair[1])
    return [
        Claim("Each request ended as it should", not wrong, tally(got for got, _ in endings)),
        Claim(
            "Memory is flat",
            growth <= options.growth,
            f"{growth:+.1f} MiB, of {options.growth:g} allowed; {peak:.0f} MiB at most",
        ),
        Claim(
            "Every request has its record",
            recorded == total + IMAGES and all(outcome.whole for outcome in burst),
            f"{recorded:,} of {total + IMAGES:,}; with {IMAGES} images at once,"
            f" {peak_mib(gateway.process):.0f} MiB at most and {after:.0f} after",
        ),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=5000)
    parser.add_argument("--bytes", type=int, default=2_000_000, help="of each request")
    parser.add_argument("--clients", type=int, default=1, help="requests open at once")
    parser.add_argument("--record", choices=["checked", "all", "none"], default="checked")
    parser.add_argument("--growth", type=float, default=30, help="MiB allowed after the first 100")
    conclude(uvloop.run(run(parser.parse_args())))


if __name__ == "__main__":
    main()
