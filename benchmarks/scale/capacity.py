"""What an exchange costs in PostgreSQL's disk, and in the CPU of each part (Linux).

One gateway, one worker, PostgreSQL and Redis. A checked exchange has its text and its finding
stored, and its figures include the check. CPU includes what each part uses while idle.
"""

import argparse
import asyncio
import sys
from collections import defaultdict

import psutil
import uvloop

from benchmarks.overhead.processes import CpuMeter, reserve_core
from benchmarks.overhead.records import count, query, require_recorded
from benchmarks.overhead.rounds import interleaved
from benchmarks.overhead.tables import print_table, spread
from benchmarks.scale.deployment import CHECKED, UNCHECKED, Deployment, deployed, planted_upstream
from benchmarks.scale.findings import require_checks_done
from benchmarks.scale.traffic import ask, at_rate, client, require_whole
from benchmarks.scale.workload import PROMPT_BYTES, STEPS, question

REPLY_SECONDS = 0.01
IDLE_SECONDS = 3
FINISH_SECONDS = 60
_SIZES = """
SELECT sum(pg_table_size(relid)) FILTER (WHERE NOT queue),
       sum(pg_indexes_size(relid)) FILTER (WHERE NOT queue),
       sum(pg_total_relation_size(relid)) FILTER (WHERE queue),
       pg_current_wal_insert_lsn() - '0/0'
FROM (SELECT relid, starts_with(relname, 'procrastinate') AS queue FROM pg_stat_user_tables) t
"""
DISK = ("tables", "indexes", "queue (reused)", "WAL")


def disk_bytes(store: str) -> dict[str, float]:
    query(store, "VACUUM")  # As autovacuum would in a longer run.
    return dict(zip(DISK, map(float, query(store, _SIZES)[0]), strict=True))


def parts(deployment: Deployment) -> dict[str, psutil.Process]:
    return {
        "gateway": deployment.gateways[0].process,
        "worker": deployment.workers[0].process,
        "PostgreSQL": psutil.Process(deployment.postgres.process.pid),
        "Redis": psutil.Process(deployment.redis.process.pid),
    }


async def measure(
    deployment: Deployment, key: str, requests: int, rate: float, shape: tuple[int, int]
) -> dict[str, float]:
    store, (gateway,) = deployment.store, deployment.gateways
    recorded, with_text = count(store, "exchanges"), count(store, "exchanges WHERE text NOTNULL")
    checks, probes = await require_checks_done(deployment, FINISH_SECONDS)
    disk, meter = disk_bytes(store), CpuMeter(parts(deployment))
    async with client() as session:
        outcomes = await at_rate(
            rate, requests, lambda n: ask(session, gateway, key, question(recorded + n, *shape))
        )
    require_whole(outcomes)
    await require_recorded(store, recorded + requests)
    await deployment.finishes_checks(FINISH_SECONDS)
    cpu = meter.microseconds_each(requests)
    checks_now, probes_now = await require_checks_done(deployment, 0)
    added = {checks_now - checks, count(store, "exchanges WHERE text NOTNULL") - with_text}
    if added != {requests if key == CHECKED else 0}:
        sys.exit(f"{requests} {key} requests left {added} findings and texts.")
    grown = {name: (size - disk[name]) / requests for name, size in disk_bytes(store).items()}
    return (
        {f"{name}, bytes": size for name, size in grown.items()}
        | {f"{name}, CPU µs": used for name, used in cpu.items()}
        | {"probes": (probes_now - probes) / requests}
    )


async def measure_idle(deployment: Deployment) -> dict[str, float]:
    meter = CpuMeter(parts(deployment))
    await asyncio.sleep(IDLE_SECONDS)
    return {f"{name}, CPU µs": us for name, us in meter.microseconds_each(IDLE_SECONDS).items()}


async def run(options: argparse.Namespace) -> None:
    cores, shape = {reserve_core()}, (options.prompt_bytes, options.steps)
    loads = {
        "an unchecked exchange": (UNCHECKED, options.requests, options.rate),
        "a checked exchange": (CHECKED, options.checks, options.check_rate),
    }
    columns = [*loads, "an idle second"]
    results: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    async with (
        planted_upstream(REPLY_SECONDS) as upstream,
        deployed(upstream.url, workers=1, gateway_cores=cores) as deployment,
    ):
        # The first rows of each table and index take whole pages.
        await measure(deployment, CHECKED, 20, options.check_rate, shape)
        for column in interleaved(columns, options.rounds):
            load = loads.get(column)
            found = await (measure(deployment, *load, shape) if load else measure_idle(deployment))
            for row, figure in found.items():
                results[row][column].append(figure)
    rows = [
        [row, *(spread(found[column], 0) for column in columns if column in found)]
        for row, found in results.items()
    ]
    print_table([f"{options.prompt_bytes:,} B prompt, {options.steps} steps", *columns], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--requests", type=int, default=5000, help="unchecked, in each round")
    parser.add_argument("--rate", type=float, default=500, help="unchecked requests a second")
    parser.add_argument("--checks", type=int, default=200, help="in each round")
    parser.add_argument("--check-rate", type=float, default=25, help="checks a second")
    parser.add_argument("--prompt-bytes", type=int, default=PROMPT_BYTES)
    parser.add_argument("--steps", type=int, default=STEPS, help="in each trace")
    uvloop.run(run(parser.parse_args()))


if __name__ == "__main__":
    main()
