"""Whether CPU grows linearly with the size of a request and the length of a stream (Linux).

Every size gets the same number of bytes or chunks in all. A ratio of 1 or less is linear.
"""

import argparse
import asyncio
import contextlib
import itertools
import sys
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import aiohttp
import uvloop

from benchmarks.overhead.load import REQUEST, load, running_mock
from benchmarks.overhead.processes import CpuMeter, reserve_core
from benchmarks.overhead.records import count, require_recorded
from benchmarks.overhead.rounds import interleaved
from benchmarks.overhead.tables import print_table, ratios, spread
from benchmarks.scale.deployment import UNCHECKED, deployed
from benchmarks.scale.traffic import signed
from benchmarks.scale.workload import prose

RECORDING = {"no text stored": "none", "all text stored": "all"}
# With its JSON, such a message takes 100 bytes.
SHORT_TEXT, SHORT_MESSAGE = 65, 100


@dataclass(frozen=True)
class Case:
    """`size` is in `unit`s, and the request is sent `times` in a row."""

    shape: str
    size: int
    unit: str
    times: int

    def body(self) -> dict[str, Any]:
        if self.shape == "one stream":
            return REQUEST | {"stream": True, "max_tokens": self.size, "pause": 0}
        if self.shape == "one long message":
            return REQUEST | {"messages": [{"role": "user", "content": prose(self.size * 1000)}]}
        roles = itertools.cycle(("user", "assistant"))
        turns = range(self.size * 1000 // SHORT_MESSAGE | 1)
        messages = [{"role": next(roles), "content": prose(SHORT_TEXT, turn)} for turn in turns]
        return REQUEST | {"messages": messages}


def cases_for(kilobytes: list[int], chunks: list[int], repeats: int) -> list[Case]:
    shapes = (
        ("one long message", "KB", kilobytes),
        ("many short messages", "KB", kilobytes),
        ("one stream", "chunk", chunks),
    )
    return [
        Case(shape, size, unit, repeats * max(sizes) // size)
        for shape, unit, sizes in shapes
        for size in sorted(sizes)
    ]


async def measure(
    mock: str, core: int, record: str, bodies: dict[Case, dict[str, Any]]
) -> dict[Case, float]:
    """CPU microseconds for each unit of each case."""
    async with contextlib.AsyncExitStack() as stack:
        deploying = deployed(f"http://{mock}", gateway_cores={core}, record=record)
        deployment = await stack.enter_async_context(deploying)
        (gateway,) = deployment.gateways
        session = aiohttp.ClientSession(gateway.url, headers=signed(UNCHECKED))
        await stack.enter_async_context(session)
        await load(session, REQUEST, 20, 1)
        await load(session, REQUEST | {"stream": True, "max_tokens": 1000, "pause": 0}, 1, 1)
        answered, found = 21, {}
        await require_recorded(deployment.store, answered)
        for case, body in bodies.items():
            meter = CpuMeter({"gateway": gateway.process})
            await load(session, body, case.times, 1)
            answered += case.times
            await require_recorded(deployment.store, answered)
            found[case] = meter.microseconds_each(case.times * case.size)["gateway"]
        with_text = await asyncio.to_thread(count, deployment.store, "exchanges WHERE text NOTNULL")
        if with_text != (answered if record == "all" else 0):
            sys.exit(f"With `record: {record}`, {with_text} of {answered} records have text.")
        return found


async def run(options: argparse.Namespace) -> None:
    cases = cases_for(options.kilobytes, options.chunks, options.repeats)
    core, bodies = reserve_core(), {case: case.body() for case in cases}
    results: dict[tuple[str, Case], list[float]] = defaultdict(list)
    async with running_mock() as mock:
        for name in interleaved(RECORDING, options.rounds):
            for case, cost in (await measure(mock, core, RECORDING[name], bodies)).items():
                results[name, case].append(cost)
    rows = []
    for case in cases:
        smallest = next(other for other in cases if other.shape == case.shape)
        rows.append([case.shape, f"{case.size:,}", case.unit])
        for name in RECORDING:
            costs = results[name, case]
            rows[-1] += [spread(costs, 2), ratios(costs, results[name, smallest])]
    columns = [title for name in RECORDING for title in (f"µs a unit, {name}", "over the smallest")]
    print_table(["", "size", "unit", *columns], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--kilobytes", type=int, nargs="+", default=[100, 1000, 10_000])
    parser.add_argument("--chunks", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--repeats", type=int, default=2, help="of the largest size")
    uvloop.run(run(parser.parse_args()))


if __name__ == "__main__":
    main()
