"""CPU per request and per chunk, memory and start-up time, interleaved in one run (Linux).

Each round starts every target afresh on one core, with the mock and the load on the others.
"""

import argparse
import asyncio
import contextlib
import itertools
import json
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import aiohttp
import psutil
import uvloop

from benchmarks.overhead.targets import KEY, MODEL, TARGETS
from cotgate_plugins.demo.processes import claim_port

CONNECTIONS = 32
REQUEST = {"model": MODEL, "messages": [{"role": "user", "content": "word " * 400}]}
WARM_UP = 10
# Long enough for the recorder to write its last batch, which is part of the cost.
SETTLE_SECONDS = 0.4
COLUMNS = ("µs a request", "µs a chunk", "MiB", "start, s")


@contextlib.contextmanager
def running(command: list[str], cores: set[int]) -> Iterator[psutil.Process]:
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    os.sched_setaffinity(process.pid, cores)
    try:
        yield psutil.Process(process.pid)
    finally:
        process.terminate()
        process.wait()


async def load(session: aiohttp.ClientSession, body: dict[str, object], each: int) -> None:
    raw, headers = json.dumps(body).encode(), {"content-type": "application/json"}
    words = body.get("max_tokens", 100)

    async def connection() -> None:
        for _ in range(each):
            async with session.post("/v1/chat/completions", data=raw, headers=headers) as reply:
                if reply.status != 200 or (await reply.read()).count(b"word") != words:
                    sys.exit(f"A reply was not relayed whole (status {reply.status}).")

    await asyncio.gather(*(connection() for _ in range(CONNECTIONS)))


async def until_ready(session: aiohttp.ClientSession) -> None:
    async with asyncio.timeout(30):
        while True:
            with contextlib.suppress(aiohttp.ClientConnectionError):
                async with session.post("/v1/chat/completions", json=REQUEST) as reply:
                    await reply.read()
                    if reply.ok:
                        return
            await asyncio.sleep(0.01)


async def measure(
    command: list[str], port: int, core: int, requests: int, chunks: int
) -> list[float]:
    async def cpu_of(body: dict[str, object], each: int) -> float:
        before = sum(process.cpu_times()[:2])
        await load(session, body, each)
        await asyncio.sleep(SETTLE_SECONDS)
        return (sum(process.cpu_times()[:2]) - before) * 1e6

    began = time.perf_counter()
    with running(command, {core}) as process:
        signed = {"authorization": f"Bearer {KEY}"}
        async with aiohttp.ClientSession(f"http://127.0.0.1:{port}", headers=signed) as session:
            await until_ready(session)
            start = time.perf_counter() - began
            await cpu_of(REQUEST, WARM_UP)
            per_request = await cpu_of(REQUEST, requests) / (requests * CONNECTIONS)
            streamed = REQUEST | {"stream": True, "max_tokens": chunks}
            per_chunk = await cpu_of(streamed, 1) / (chunks * CONNECTIONS)
            return [per_request, per_chunk, process.memory_info().rss / 2**20, start]


def require_recorded(folder: Path, requests: int) -> None:
    with contextlib.closing(sqlite3.connect(folder / "cotgate.db")) as store:
        (recorded,) = store.execute("SELECT count(*) FROM exchanges WHERE status = 200").fetchone()
    if recorded != 1 + (WARM_UP + requests + 1) * CONNECTIONS:
        sys.exit(f"cotgate recorded only {recorded} exchanges.")


def spread(values: list[float], digits: int) -> str:
    middle, low, high = statistics.median(values), min(values), max(values)
    return f"{middle:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def print_table(results: dict[str, list[list[float]]]) -> None:
    print("| |", " | ".join(COLUMNS), "|\n|---|---|---|---|---|")
    for name, rounds in results.items():
        columns = zip(zip(*rounds, strict=True), (0, 1, 0, 2), strict=True)
        print(f"| {name} |", " | ".join(spread(list(c), digits) for c, digits in columns), "|")
    for name, other in itertools.product(("cotgate", "cotgate_keyed"), ("bare_relay", "baseline")):
        if {name, other} <= results.keys():
            pairs = list(zip(results[name], results[other], strict=True))
            ratios = [spread([ours[i] / theirs[i] for ours, theirs in pairs], 2) for i in (0, 1)]
            print(f"| {name} / {other} |", " | ".join(ratios), "| | |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--requests", type=int, default=400, help="on each connection")
    parser.add_argument("--chunks", type=int, default=800, help="in each stream")
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--baseline", help="the Python of another version's installation")
    options = parser.parse_args()
    targets = {name: TARGETS[name] for name in options.targets}
    if options.baseline:
        targets["baseline"] = lambda *where: [options.baseline, *TARGETS["cotgate"](*where)[1:]]
    core, *others = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, others or {core})
    mock_port = claim_port(0)
    results: dict[str, list[list[float]]] = {name: [] for name in targets}
    mock = [sys.executable, "-m", "benchmarks.overhead.mock", str(mock_port)]
    with running(mock, os.sched_getaffinity(0)):
        time.sleep(2)
        for number in range(options.rounds):
            print(f"Round {number + 1} of {options.rounds}", file=sys.stderr)
            for name in list(targets)[:: -1 if number % 2 else 1]:
                with tempfile.TemporaryDirectory() as folder:
                    port = claim_port(0)
                    command = targets[name](Path(folder), port, f"127.0.0.1:{mock_port}")
                    sizes = options.requests, options.chunks
                    results[name].append(uvloop.run(measure(command, port, core, *sizes)))
                    if name.startswith("cotgate"):
                        require_recorded(Path(folder), options.requests)
    print_table(results)


if __name__ == "__main__":
    main()
