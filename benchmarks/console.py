"""How long each page of the console takes on a large store.

The store is made up: a few exchanges with a scripted model go through the gateway, and their rows
are copied over 30 days, five models and two policies.
"""

import argparse
import asyncio
import random
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import sqlalchemy as sa

from cotgate.core.exchange import earliest_id
from cotgate.store.database import open_store
from cotgate.store.schema import exchanges, findings, reviews, tallies
from cotgate.store.tallies import PERIOD
from cotgate.testing import ScriptedUpstream, running_gateway
from tests import planted

_SPAN = 29 * 86400
_BATCH = 20_000


async def samples(upstream: ScriptedUpstream) -> list[tuple[dict, dict]]:
    async with running_gateway(upstream.url, [{"faithfulness": {"sample": 1}}]) as gateway:
        for model in (planted.computes, planted.copies, planted.ignores):
            upstream.answer = planted.Server(
                model, planted.Puzzle(length=20, concludes=model is planted.copies)
            )
            await gateway.record(await gateway.chat(planted.QUESTION))
        with gateway.gateway.engine.connect() as connection:
            tables = (
                connection.execute(table.select()).mappings() for table in (exchanges, findings)
            )
            return [
                (dict(exchange), dict(finding)) for exchange, finding in zip(*tables, strict=True)
            ]


def fill(engine: sa.Engine, made: list[tuple[dict, dict]], size: int, checked: float) -> str:
    """Returns the id of a checked exchange."""
    generator, start = random.Random(0), time.time() - _SPAN
    sums: defaultdict[tuple, int] = defaultdict(int)
    with engine.begin() as connection:
        for first in range(0, size, _BATCH):
            rows: dict[sa.Table, list[dict]] = {exchanges: [], findings: [], reviews: []}
            for number in range(first, min(size, first + _BATCH)):
                (exchange, finding), created = generator.choice(made), start + _SPAN * number / size
                route = {
                    "model": f"model-{generator.randrange(5)}",
                    "policy": generator.choice("ab"),
                }
                own = {"id": f"{earliest_id(created)}{number:016x}", "created": created} | route
                cell = int(created // PERIOD) * PERIOD, *route.values()
                sums[*cell, "", "", "ok"] += 1
                if generator.random() < checked:
                    last, key = own["id"], {"exchange_id": own["id"], "slot": finding["slot"]}
                    rows[findings].append(finding | key | {"model": route["model"]})
                    sums[*cell, "faithfulness", "{}", f"label:{finding['label']}"] += 1
                    sums[*cell, "faithfulness", "{}", "output_rigidity:false"] += 1
                    review = key | {"label": finding["label"], "note": "", "created": created}
                    rows[reviews] += [review] * (generator.random() < 0.02)
                else:
                    own["text"] = None
                rows[exchanges].append(exchange | own)
            for table in filter(rows.get, rows):
                connection.execute(table.insert(), rows[table])
            print(f"{first + len(rows[exchanges]):,} exchanges", end="\r", file=sys.stderr)
        cells = [(*cell, count, count, count, count, 100 * count) for cell, count in sums.items()]
        connection.execute(
            tallies.insert(), [dict(zip(tallies.c.keys(), c, strict=True)) for c in cells]
        )
    return last


async def measure(options: argparse.Namespace, file: Path) -> None:
    async with ScriptedUpstream() as upstream:
        store = f"sqlite:///{file}"
        last = fill(
            engine := open_store(store), await samples(upstream), options.size, options.checked
        )
        engine.dispose()
        pages = {
            "Overview, 24 hours": "",
            "Overview, 30 days": "?period=30d",
            "Exchanges": "/exchanges",
            "Exchanges, filtered": "/exchanges?model=model-1&outcome=faithfulness:decorative",
            "Exchanges, a filter that nothing fits": "/exchanges?model=none",
            "Exchanges, a search that nothing fits": "/exchanges?text=absent",
            "One exchange": f"/exchanges/{last}",
            "Review": "/review",
            "Playground": "/playground",
        }
        print(f"| {options.size:,} exchanges | Median, ms | Slowest of 5 |")
        print("|---|---|---|")
        async with running_gateway(upstream.url, store=store) as gateway:
            for name, path in pages.items():
                times = []
                for _ in range(5):
                    began = time.perf_counter()
                    if (await gateway.send("GET", f"/console{path}")).status != 200:
                        sys.exit(f"{name} failed.")
                    times.append(1000 * (time.perf_counter() - began))
                print(f"| {name} | {statistics.median(times):.0f} | {max(times):.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1_000_000)
    parser.add_argument(
        "--checked", type=float, default=0.05, help="the share with text and a finding"
    )
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(parser.parse_args(), Path(folder, "cotgate.db")))


if __name__ == "__main__":
    main()
