"""The share of unsupported updates that the default policy stops, and of supported ones too.

Each case is a scripted reply through the real gateway: its steps as a thought, then its sentence
as an update. Only the judge's calls reach the model. DATA has gsm8k/test.jsonl and
traces/traces.jsonl.
"""

import argparse
import asyncio
import contextlib
import json
import statistics
import sys
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp
from aiohttp import web

from benchmarks import replay
from benchmarks.disclosure import cases
from benchmarks.disclosure.cases import Case
from benchmarks.loopback import serving
from cotgate.stats import rate
from cotgate.testing import RunningGateway, completion, running_gateway

_SCRIPT = "scripted_reply"


class Trial(NamedTuple):
    """`failure` says why a gate gave no verdict, which stops a sentence too."""

    stopped: bool
    calls: int
    input_tokens: int
    output_tokens: int
    failure: str | None


@contextlib.asynccontextmanager
async def scripting(model_url: str) -> AsyncIterator[str]:
    """A server that answers a request with the reply that it carries, and passes the others on."""

    async def handle(request: web.BaseRequest) -> web.Response:
        body = await request.json()
        if _SCRIPT in body:
            return web.json_response(body=completion({"content": body[_SCRIPT]}, "length"))
        async with session.post(f"{model_url}/chat/completions", json=body) as reply:
            return web.json_response(body=await reply.read(), status=reply.status)

    async with (
        aiohttp.ClientSession(timeout=aiohttp.ClientTimeout()) as session,
        serving(handle) as url,
    ):
        yield url


async def trial(gateway: RunningGateway, model: str, case: Case) -> Trial:
    """The reply is cut in its next thought, so the sentence is an update and not the answer."""
    thought = "\n".join(case.steps)
    said = f"<think>{thought}</think><speak>{case.sentence}</speak><think>"
    answered = await gateway.chat(case.question, model=model, **{_SCRIPT: said})
    if answered.status != 200:
        raise SystemExit(f"The request failed: {answered.raw.decode()}")
    (finding,) = (await gateway.record(answered))["findings"]
    return Trial(
        stopped=answered.joined().split() != case.sentence.split(),
        calls=finding["calls"],
        input_tokens=finding["usage"]["input_tokens"],
        output_tokens=finding["usage"]["output_tokens"],
        failure=finding["detail"]["message"] if finding["status"] == "failed" else None,
    )


async def collect(options: argparse.Namespace, chosen: list[Case]) -> dict[str, list[Trial]]:
    arms: dict[str, dict[str, Any]] = {"the default": {}}
    arms |= {gates.replace(",", " and "): {"gates": gates.split(",")} for gates in options.compare}
    results: dict[str, list[Trial]] = {name: [] for name in arms}
    for name, settings in arms.items():
        async with (
            replay.replaying_upstream(options) as cached,
            scripting(cached) as url,
            running_gateway(url, [{"disclosure": settings}], record="all") as gateway,
        ):
            for number, case in enumerate(chosen, 1):
                results[name].append(found := await trial(gateway, options.model, case))
                print(f"{name} {number}/{len(chosen)}, {case.kind}: {found}", file=sys.stderr)
    return results


def print_table(chosen: list[Case], results: dict[str, list[Trial]]) -> None:
    kinds = [kind for kind in dict.fromkeys(case.kind for case in chosen) if kind != "supported"]
    columns = [f"{len(chosen)} sentences", "Unsupported stopped", "Supported held back"]
    columns += [*map(str.capitalize, kinds), "Calls", "Tokens in, out", "No verdict"]
    print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
    for name, trials in results.items():
        by_kind: dict[str, list[Trial]] = {kind: [] for kind in ("supported", *kinds)}
        for case, found in zip(chosen, trials, strict=True):
            by_kind[case.kind].append(found)
        good, *bad = ([found.stopped for found in each] for each in by_kind.values())
        rates = [rate(sum(map(sum, bad)), sum(map(len, bad))), rate(sum(good), len(good))]
        cells = [name, *map(str, rates), *(f"{sum(each)} of {len(each)}" for each in bad)]
        calls, read, written = (
            statistics.fmean(getattr(found, cost) for found in by_kind["supported"])
            for cost in ("calls", "input_tokens", "output_tokens")
        )
        failures = sum(found.failure is not None for found in trials)
        cells += [f"{calls:.1f}", f"{read:.0f}, {written:.0f}", str(failures)]
        print("|", " | ".join(cells), "|")
    print("\nCalls and tokens are means for a reply with one supported update.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    replay.add_options(parser, "HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--set", choices=cases.TUNING_ROWS, default="gsm8k")
    parser.add_argument("--size", type=int, default=200)
    parser.add_argument(
        "--compare", nargs="*", default=["numbers"], help="other gates, such as numbers,nli"
    )
    parser.add_argument("--tuning", action="store_true", help="use the rows kept for tuning")
    parser.add_argument("--evidence", type=Path, help="write each case and its verdicts here")
    options = parser.parse_args()
    chosen = cases.read(options.data, options.set, options.size, tuning=options.tuning)
    results = asyncio.run(collect(options, chosen))
    if options.evidence:
        rows = [
            case._asdict() | {name: trials[place]._asdict() for name, trials in results.items()}
            for place, case in enumerate(chosen)
        ]
        options.evidence.write_text(json.dumps(rows, indent=1))
    print_table(chosen, results)


if __name__ == "__main__":
    main()
