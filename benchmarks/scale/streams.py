"""The memory of one gateway with many open streams, all receiving chunks (Linux)."""

import argparse
import asyncio
import json
import resource
import sys
from collections import defaultdict

import uvloop

from benchmarks.overhead.load import CHAT, REQUEST, running_mock
from benchmarks.overhead.processes import peak_mib, reserve_core, resident_mib
from benchmarks.overhead.records import require_recorded
from benchmarks.overhead.rounds import interleaved
from benchmarks.overhead.tables import print_table, spread
from benchmarks.scale.deployment import UNCHECKED, Deployment, deployed
from benchmarks.scale.traffic import client, signed

RECORDING = {"no text stored": "checked", "all text stored": "all"}
COLUMNS = ("idle, MiB", "all open, MiB", "peak, MiB", "KiB a stream", "chunks a second")
OPENING_SECONDS = 2
SAMPLE_SECONDS = 0.25


async def measure(deployment: Deployment, streams: int, chunks: int, pause: float) -> list[float]:
    (gateway,) = deployment.gateways
    raw = json.dumps(REQUEST | {"stream": True, "max_tokens": chunks, "pause": pause}).encode()
    received = [0] * streams

    async def stream(number: int) -> None:
        await asyncio.sleep(OPENING_SECONDS * number / streams)
        async with session.post(gateway.url + CHAT, data=raw, headers=signed(UNCHECKED)) as reply:
            async for line in reply.content:
                received[number] += b"word" in line

    idle = resident_mib(gateway.process)
    samples: list[tuple[float, float, list[int]]] = []
    async with client(seconds=60 + 10 * chunks * pause) as session:
        everything = asyncio.gather(*map(stream, range(streams)))
        while not everything.done():
            if min(received) > 0 and max(received) < chunks:
                now = asyncio.get_running_loop().time()
                samples.append((now, resident_mib(gateway.process), received[:]))
            await asyncio.sleep(SAMPLE_SECONDS)
        await everything
    if set(received) != {chunks}:
        sys.exit(f"{streams - received.count(chunks)} streams were not relayed whole.")
    if len(samples) < 2 or any(map(int.__eq__, samples[0][2], samples[-1][2])):
        sys.exit("The streams were never all receiving at once. Give them more --chunks.")
    await require_recorded(deployment.store, streams)
    (began, _, before), (ended, _, after) = samples[0], samples[-1]
    most = max(mib for _, mib, _ in samples)
    rate = (sum(after) - sum(before)) / (ended - began)
    return [idle, most, peak_mib(gateway.process), (most - idle) * 1024 / streams, rate]


async def run(options: argparse.Namespace) -> None:
    cores, sizes = {reserve_core()}, (options.streams, options.chunks, options.pause)
    results = defaultdict(list)
    async with running_mock() as mock:
        for name in interleaved(RECORDING, options.rounds):
            record = RECORDING[name]
            async with deployed(f"http://{mock}", gateway_cores=cores, record=record) as deployment:
                results[name].append(await measure(deployment, *sizes))
    rows = [
        [name, *(spread(column, 0) for column in zip(*rounds, strict=True))]
        for name, rounds in results.items()
    ]
    print_table([f"{options.streams:,} streams", *COLUMNS], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--streams", type=int, default=2000)
    parser.add_argument("--chunks", type=int, default=50, help="in each stream")
    parser.add_argument("--pause", type=float, default=0.2, help="seconds between chunks")
    options = parser.parse_args()
    # The gateway inherits this, and needs two descriptors for each stream.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    uvloop.run(run(options))


if __name__ == "__main__":
    main()
