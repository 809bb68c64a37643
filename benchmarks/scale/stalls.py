"""How much longer another client's slowest reply takes while a costly request is handled.

It exits with 1 if any input adds 100 ms or more.
"""

import argparse
import asyncio
import json
from collections.abc import Awaitable

import aiohttp
import uvloop

from benchmarks.overhead.processes import reserve_core
from benchmarks.overhead.records import query
from benchmarks.overhead.targets import roomy_key
from benchmarks.overhead.waiting import eventually
from benchmarks.scale.claims import Claim, conclude
from benchmarks.scale.deployment import Deployment, deployed, planted_upstream
from benchmarks.scale.stalling_inputs import StallingInput, stalling_inputs
from benchmarks.scale.traffic import Outcome, ask, client, require_whole
from benchmarks.scale.workload import question

OTHER = "other"
PAUSE_SECONDS = 0.005
QUIET_SECONDS = 1
FINISH_SECONDS = 600


async def slowest_ms(
    session: aiohttp.ClientSession, deployment: Deployment, during: Awaitable[object]
) -> float:
    """Of small requests, sent one after another."""
    work, body = asyncio.ensure_future(during), json.dumps(question(0, model=OTHER)).encode()
    outcomes: list[Outcome] = []
    while not (outcomes and work.done()):
        outcomes.append(await ask(session, deployment.gateways[0], OTHER, body))
        await asyncio.sleep(PAUSE_SECONDS)
    await work
    require_whole(outcomes)
    return max(outcome.seconds for outcome in outcomes) * 1000


async def handle(
    session: aiohttp.ClientSession, deployment: Deployment, key: str, body: bytes
) -> str:
    """Until its record and its findings are written. Returns how it all ended."""
    outcome = await ask(session, deployment.gateways[0], key, body)
    require_whole([outcome])
    sql = (
        "SELECT findings.status, coalesce(label, reason) FROM exchanges LEFT JOIN findings"
        f" ON exchange_id = id WHERE id = '{outcome.exchange_id}'"
    )

    async def has_ended() -> bool:
        rows = await asyncio.to_thread(query, deployment.store, sql)
        return bool(rows) and all(status != "pending" for status, _ in rows)

    if not await eventually(has_ended, FINISH_SECONDS, every=0.25):
        raise SystemExit(f"The check of {key} did not end.")
    return ", ".join(said for _, said in query(deployment.store, sql) if said) or "none"


async def run(inputs: dict[str, StallingInput], allowed_ms: float) -> list[Claim]:
    core = reserve_core()
    # The other client has its own upstream, so that only the gateway can hold it up.
    async with planted_upstream(0) as busy, planted_upstream(0) as idle:
        price = {"input": 1, "output": 2}
        settings = {
            "record": "all",
            "upstreams": {"busy": {"url": f"{busy.url}/v1"}, "idle": {"url": f"{idle.url}/v1"}},
            "models": {"m": {"price": price}, OTHER: {"price": price, "upstream": "idle"}},
            "policies": {name: each.policy for name, each in inputs.items()} | {OTHER: []},
            "keys": [roomy_key(name, name, policy=name) for name in (*inputs, OTHER)],
        }
        async with (
            deployed(busy.url, gateway_cores={core}, **settings) as deployment,
            client(FINISH_SECONDS) as session,
        ):
            await slowest_ms(session, deployment, asyncio.sleep(QUIET_SECONDS))
            quiet = await slowest_ms(session, deployment, asyncio.sleep(QUIET_SECONDS))
            claims = []
            for name, each in inputs.items():
                body = json.dumps(each.body).encode()
                handling = asyncio.create_task(handle(session, deployment, name, body))
                added = await slowest_ms(session, deployment, handling) - quiet
                evidence = f"{added:+.0f} ms on {quiet:.0f}; finding: {handling.result()}"
                claims.append(Claim(each.title, added < allowed_ms, evidence))
    return claims


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="of each input's size")
    parser.add_argument("--allowed", type=float, default=100, help="ms that an input may add")
    parser.add_argument("--inputs", nargs="+", choices=list(stalling_inputs(0)), help="else all")
    options = parser.parse_args()
    inputs = stalling_inputs(options.scale)
    chosen = {name: inputs[name] for name in options.inputs or inputs}
    conclude(uvloop.run(run(chosen, options.allowed)))


if __name__ == "__main__":
    main()
