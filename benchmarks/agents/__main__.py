"""Runs the real Codex CLI and Claude Code through the gateway, to each upstream protocol.

python -m benchmarks.agents [--loop NAME] [--upstream PROTOCOL] [--verbose] [--record]
"""

import argparse
import asyncio
import secrets
import tempfile
from pathlib import Path

from benchmarks.agents import clients, fixtures
from benchmarks.agents.loops import LOOPS, NOTES, POLICY, RESULT, Loop
from benchmarks.agents.model import FINAL_ANSWER, TRACE, ScriptedModel
from benchmarks.agents.rules import FAULTS
from cotgate.testing import Answered, RunningGateway, ScriptedUpstream, running_gateway
from tests.providers import speak


def make_folders(root: Path) -> tuple[Path, Path]:
    """A client's home and its working folder."""
    home, folder = root / "home", root / "work"
    home.mkdir()
    folder.mkdir()
    (folder / "notes.txt").write_text(NOTES)
    return home, folder


async def run_client(loop: Loop, url: str, key: str) -> tuple[str, str]:
    """What it prints, and what it leaves in result.txt."""
    # Codex refuses to set up its tools in a home under /tmp.
    with tempfile.TemporaryDirectory(dir=clients.CACHE) as root:
        home, folder = make_folders(Path(root))
        printed = await clients.run(loop.launch(url, key, loop.model, home), home, folder)
        result = folder / "result.txt"
        return printed, result.read_text().strip() if result.exists() else ""


async def records_of(gateway: RunningGateway, key: str) -> list[dict]:
    listed = (await gateway.send("GET", "/cotgate/exchanges", x_api_key=key)).json["data"]
    replies = [Answered(200, {"x-cotgate-exchange-id": each["id"]}, b"") for each in listed]
    return [await gateway.record(reply, key) for reply in replies]


async def outcome(loop: Loop, protocol: str, *, verbose: bool) -> str:
    """The first thing that went wrong, or "passes"."""
    model, key, admin = ScriptedModel(loop, protocol), secrets.token_hex(), secrets.token_hex()
    async with ScriptedUpstream() as upstream:
        speak(upstream, model)
        config = {
            "upstreams": {"u": {"url": upstream.url, "protocols": [protocol], "api_key": "none"}},
            "keys": [{"name": "agent", "key": key}],
            "admin_key": admin,
        }
        async with running_gateway(upstream.url, POLICY, **config) as gateway:
            printed, result = await run_client(loop, gateway.url, key)
            records = await records_of(gateway, admin)
    findings = [finding for record in records for finding in record["findings"]]
    if verbose:
        print(printed, model.faults, [(f["label"], f["reason"]) for f in findings], sep="\n")
    faults = [f"upstream: {fault}" for fault in model.faults]
    faults += [f"gateway: {r['status']} {r['error']}" for r in records if r["status"] != 200]
    if FINAL_ANSWER not in printed or len(records) != len(loop.steps) + 1:
        faults.append("the loop did not end")
    if result != RESULT:
        faults.append(f"result.txt holds {result!r}")
    if TRACE in printed:
        faults.append("the trace was shown")
    if len(findings) != len(records):
        faults.append("a reply was not checked")
    faults += [f"check: {f['reason']}" for f in findings if f["label"] != "decorative"]
    return faults[0] if faults else "passes"


async def record(name: str, loop: Loop) -> None:
    """With no policy and in the client's own protocol, the upstream gets the client's bytes."""
    async with ScriptedUpstream() as upstream:
        speak(upstream, ScriptedModel(loop, loop.protocol, plain=True))
        upstreams = {"u": {"url": upstream.url, "protocols": [loop.protocol]}}
        async with running_gateway(upstream.url, upstreams=upstreams) as gateway:
            printed, _ = await run_client(loop, gateway.url, secrets.token_hex())
    if FINAL_ANSWER not in printed:
        raise SystemExit(printed)
    fixtures.save(name, upstream.requests)


async def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loop", action="append", choices=LOOPS)
    parser.add_argument("--upstream", action="append", choices=FAULTS)
    parser.add_argument("--verbose", action="store_true", help="show what the clients print")
    parser.add_argument("--record", action="store_true", help="write tests/fixtures/agents anew")
    options = parser.parse_args()
    loops = {name: LOOPS[name] for name in options.loop or LOOPS}
    clients.CACHE.mkdir(parents=True, exist_ok=True)
    if options.record:
        for name, loop in loops.items():
            await record(name, loop)
        return 0
    protocols, failed = options.upstream or list(FAULTS), False
    print(f"| Client | Model name | {' | '.join(protocols)} |\n|{'---|' * (len(protocols) + 2)}")
    for loop in loops.values():
        cells = [await outcome(loop, protocol, verbose=options.verbose) for protocol in protocols]
        print(f"| {loop.client} | `{loop.model}` | {' | '.join(cells)} |", flush=True)
        failed |= set(cells) != {"passes"}
    return int(failed)


if __name__ == "__main__":
    raise SystemExit(asyncio.run(main()))
