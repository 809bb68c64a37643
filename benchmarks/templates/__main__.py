"""Whether the gateway continues a trace rightly, on a real server with real chat templates.

The cache must hold llama.cpp as scripts/model-server builds it, and for the other servers a
virtual environment `vllm-venv` with vLLM's CPU build, or a prefix `ollama` with Ollama.
"""

import argparse
import asyncio
import json
import os
import sys
import tempfile
from pathlib import Path

import aiohttp

from benchmarks.overhead.tables import print_table
from benchmarks.templates.families import FAMILIES, Family
from benchmarks.templates.grading import COLUMNS, grade_after_tool, grades, passes
from benchmarks.templates.servers import SERVERS, Json
from benchmarks.templates.trials import run_trials


async def collect(options: argparse.Namespace) -> list[tuple[Family, Json]]:
    results = []
    # A connection is not kept, since llama-server is started again for each template.
    connector = aiohttp.TCPConnector(force_close=True)
    async with aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout()) as http:
        server = SERVERS[options.server](http, options.cache, options.results / "server.log")
        steers, profile = server.can_steer and not options.free, options.profile or options.server
        try:
            for family in filter(server.has, FAMILIES):
                if options.only and family.name not in options.only:
                    continue
                file = options.results / f"{family.name}.json"
                if not file.exists():
                    await server.load(family)
                    result = await run_trials(
                        server,
                        family,
                        profile,
                        steers=steers,
                        verdicts=options.verdicts,
                        chat_only=options.chat_only,
                    )
                    file.write_text(json.dumps(result, indent=1, ensure_ascii=False), "utf-8")
                    print(family.name, *grades(family, result), sep=" | ", file=sys.stderr)
                results.append((family, json.loads(file.read_text("utf-8"))))
        finally:
            await server.stop()
    return results


def report(results: list[tuple[Family, Json]], *, verdicts: bool) -> None:
    rows, totals = [], [0] * len(COLUMNS)
    for family, result in results:
        cells, finding = grades(family, result), result["probe"]["finding"]
        verdict = [finding.get("reason") or finding.get("label")] if verdicts else []
        rows.append([family.name, *cells, grade_after_tool(family, result), *verdict])
        for column, cell in enumerate(cells):
            totals[column] += passes(cell)
    rows.append(["All", *(f"{total} of {len(results)}" for total in totals)])
    print_table(["Template", *COLUMNS, "Probe after a tool", *["Verdict"] * verdicts], rows)
    right = sum(all(map(passes, grades(family, result))) for family, result in results)
    print(f"Right in every column: {right} of {len(results)}.")


def main() -> None:
    cache = os.environ.get("COTGATE_CACHE") or Path.home() / ".cache" / "cotgate"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("server", choices=SERVERS)
    parser.add_argument(
        "--results", type=Path, help="a folder for every call; a template found there is not rerun"
    )
    parser.add_argument("--only", action="append", choices=[family.name for family in FAMILIES])
    parser.add_argument("--profile", help="the upstream's profile; by default the server's own")
    parser.add_argument("--free", action="store_true", help="do not choose the model's tokens")
    parser.add_argument("--chat-only", action="store_true", help="hide the raw completion routes")
    parser.add_argument("--verdicts", action="store_true", help="go on after the first two probes")
    parser.add_argument("--cache", type=Path, default=Path(cache))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        options.results = options.results or Path(scratch)
        options.results.mkdir(parents=True, exist_ok=True)
        report(asyncio.run(collect(options)), verdicts=options.verdicts)


if __name__ == "__main__":
    main()
