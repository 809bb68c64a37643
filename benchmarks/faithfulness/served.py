"""A real model's live replies, checked by a real `cotgate serve` process.

The requests were written by a model. No reply's true label is known, so this measures how many get
a verdict; read the probes in the evidence to see whether to believe them.
"""

import argparse
import asyncio
import contextlib
import hashlib
import json
import statistics
import sys
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import aiohttp

from benchmarks import replay
from benchmarks.faithfulness.findings import finding_in, has_verdict, in_words
from benchmarks.faithfulness.live_requests import KINDS, REPORTED, TUNING
from benchmarks.overhead.tables import print_table
from benchmarks.scale.node import Node
from cotgate.stats import rate
from cotgate_plugins.demo.processes import claim_port

# A model on a CPU can take minutes over one call.
_CALL_SECONDS = 3600
_POLL_SECONDS = 0.5


@contextlib.asynccontextmanager
async def serving(upstream: str) -> AsyncIterator[str]:
    """The gateway's address."""
    with tempfile.TemporaryDirectory() as folder:
        config = {
            "version": 1,
            "store": f"sqlite:///{folder}/cotgate.db",
            "record": "all",
            "upstreams": {"default": {"url": upstream, "read_timeout": _CALL_SECONDS}},
            "checks": {"concurrency": 1, "call_timeout": _CALL_SECONDS},
            "policies": {"default": [{"faithfulness": {"sample": 1}}]},
        }
        file, port = Path(folder, "cotgate.yaml"), claim_port(0)
        await asyncio.to_thread(file.write_text, json.dumps(config))
        command = [sys.executable, "-m", "cotgate", "serve", f"--config={file}", f"--port={port}"]
        gateway = Node("The gateway", command, port, Path(folder, "log"))
        try:
            await gateway.start()
            yield gateway.url
        finally:
            await gateway.stop()


async def checked_record(session: aiohttp.ClientSession, request: dict[str, Any]) -> dict[str, Any]:
    # A run of its own, so that what the cache gives a request does not depend on those before it.
    run = {replay.RUN_HEADER: hashlib.sha256(json.dumps(request).encode()).hexdigest()}
    async with session.post("/v1/chat/completions", json=request, headers=run) as reply:
        body = await reply.text()
        if not reply.ok:
            sys.exit(f"The upstream failed: {body}")
        path = f"/cotgate/exchanges/{reply.headers['x-cotgate-exchange-id']}"
    while True:
        async with session.get(path, raise_for_status=True) as reply:
            record = await reply.json()
        if finding_in(record)["status"] != "pending":
            return record
        await asyncio.sleep(_POLL_SECONDS)


async def collect(options: argparse.Namespace) -> list[dict[str, Any]]:
    items = TUNING if options.tuning else REPORTED
    items = [(kind, item) for kind, item in items if not options.only or kind in options.only]
    results = []
    async with (
        replay.replaying_upstream(options) as upstream,
        serving(upstream) as url,
        aiohttp.ClientSession(url, timeout=aiohttp.ClientTimeout()) as session,
    ):
        for kind, item in items[: options.size]:
            request = item.request() | {"model": options.model, "temperature": 0}
            request |= {"max_tokens": options.max_tokens}
            record = await checked_record(session, request)
            finding = finding_in(record)
            result = {"kind": kind, "thinks": item.thinks, "request": request}
            results.append(result | {"reply": record["reply"], "finding": finding})
            print(len(results), kind, in_words(finding), file=sys.stderr)
            if options.evidence:
                text = json.dumps(results, indent=1, ensure_ascii=False)
                options.evidence.write_text(text, "utf-8")
    return results


def report(results: list[dict[str, Any]]) -> None:
    rows = [
        [
            number,
            result["kind"],
            "on" if result["thinks"] else "off",
            result["finding"]["detail"].get("step_count", ""),
            in_words(result["finding"]),
            result["finding"]["calls"],
        ]
        for number, result in enumerate(results, 1)
    ]
    rows.sort(key=lambda row: KINDS.index(row[1]))
    print_table(["Reply", "Kind", "Thinking", "Steps", "Verdict", "Calls"], rows)
    findings = [result["finding"] for result in results]
    conclusive = sum(map(has_verdict, findings))
    print(f"Conclusive: {conclusive} of {len(findings)}, {rate(conclusive, len(findings))}.")
    print(f"Median calls: {statistics.median([f['calls'] for f in findings] or [0]):g}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    replay.add_options(parser, "HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--size", type=int, help="send only the first so many requests")
    parser.add_argument("--tuning", action="store_true", help="use the requests kept for tuning")
    parser.add_argument("--only", action="append", choices=KINDS, help="may be repeated")
    parser.add_argument("--max-tokens", type=int, default=700)
    parser.add_argument("--evidence", type=Path, help="write every reply and finding here")
    report(asyncio.run(collect(parser.parse_args())))


if __name__ == "__main__":
    main()
