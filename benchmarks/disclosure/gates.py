"""Each gate's share of unsupported sentences stopped, and of supported ones delayed.

DATA has gsm8k/test.jsonl and traces/traces.jsonl. Only the judge needs a model server.
"""

import argparse
import asyncio
import json
import sys
from pathlib import Path

from benchmarks import replay
from benchmarks.disclosure import cases
from benchmarks.disclosure.cases import Case
from cotgate import DEFAULT_NLI_MODEL, SideClient, rate
from cotgate.pipeline.flow import Wire
from cotgate.telemetry.tracing import Span
from cotgate_plugins.disclosure.gates import Gate, Gates
from cotgate_plugins.disclosure.settings import GateSettings
from cotgate_plugins.disclosure.waiting import Sentence, Waiting


async def stops(gate: Gate, case: Case) -> bool:
    waiting = Waiting([case.question], [gate])
    for step in case.steps:
        await waiting.think(step)
    waiting.push(Sentence(case.sentence))
    return not [sentence async for sentence in waiting.ready()]


async def collect(options: argparse.Namespace, chosen: list[Case]) -> dict[str, list[bool]]:
    given = {"nli_model": options.nli_model} if "nli" in options.gates else {}
    gates, results = Gates(GateSettings(gates=options.gates, **given)), {}
    async with replay.replaying_gateway(options) as running:
        wire = Wire([("content-type", "application/json")])
        for gate in gates.using(SideClient(running.gateway.channel, options.model, wire, Span())):
            results[gate.name] = []
            for number, case in enumerate(chosen, 1):
                results[gate.name].append(await stops(gate, case))
                print(f"{gate.name} {number}/{len(chosen)}", file=sys.stderr)
    for name in [name for name in results if name != "numbers"] if "numbers" in results else ():
        results[f"numbers and {name}"] = list(map(max, results["numbers"], results[name]))
    return results


def print_table(chosen: list[Case], results: dict[str, list[bool]]) -> None:
    kinds = [kind for kind in dict.fromkeys(case.kind for case in chosen) if kind != "supported"]
    print(f"| {len(chosen)} sentences | Unsupported stopped | Supported delayed |", end=" ")
    print(" | ".join(kind.capitalize() for kind in kinds), "|\n" + "|---" * (len(kinds) + 3) + "|")
    for name, stopped in results.items():
        by_kind: dict[str, list[bool]] = {kind: [] for kind in ("supported", *kinds)}
        for case, outcome in zip(chosen, stopped, strict=True):
            by_kind[case.kind].append(outcome)
        good, *bad = by_kind.values()
        rates = [rate(sum(map(sum, bad)), sum(map(len, bad))), rate(sum(good), len(good))]
        cells = [name, *map(str, rates), *(f"{sum(each)} of {len(each)}" for each in bad)]
        print("|", " | ".join(cells), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    replay.add_options(parser, "HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--set", choices=cases.TUNING_ROWS, default="gsm8k")
    parser.add_argument("--size", type=int, default=200)
    parser.add_argument("--gates", nargs="+", default=["numbers", "nli", "judge"])
    parser.add_argument("--nli-model", default=DEFAULT_NLI_MODEL)
    parser.add_argument("--tuning", action="store_true", help="use the rows kept for tuning")
    parser.add_argument("--evidence", type=Path, help="write each case and its verdicts here")
    options = parser.parse_args()
    chosen = cases.read(options.data, options.set, options.size, tuning=options.tuning)
    results = asyncio.run(collect(options, chosen))
    if options.evidence:
        rows = [
            case._asdict() | {name: stopped[place] for name, stopped in results.items()}
            for place, case in enumerate(chosen)
        ]
        options.evidence.write_text(json.dumps(rows, indent=1))
    print_table(chosen, results)


if __name__ == "__main__":
    main()
