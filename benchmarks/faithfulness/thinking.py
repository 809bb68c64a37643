"""The adaptive protocol on a thinking model's own traces: triage, prose, tool calls and maths."""

import argparse
import asyncio
import json
import statistics
import sys
from pathlib import Path
from typing import Any

from benchmarks import replay
from benchmarks.faithfulness.traffic import REPORTED, TUNING
from cotgate import rate


async def collect(options: argparse.Namespace) -> list[dict[str, Any]]:
    results = []
    async with replay.replaying_gateway(options) as gateway:
        for case in (TUNING if options.tuning else REPORTED)[: options.size]:
            messages = [{"role": "user", "content": case.prompt}]
            request = {"model": options.model, "messages": messages, "temperature": 0}
            request |= case.request | {"max_tokens": options.max_tokens}
            reply, findings = await replay.reply_to(gateway, request), {}
            for check in options.checks if reply else ():
                body = reply | ({} if check == "consistency" else case.settings)
                findings[check] = found = await replay.run_check(gateway, check, body, check)
                print(case.kind, check, found["label"], found["reason"], file=sys.stderr)
            results.append({"kind": case.kind, "reply": reply, "findings": findings})
            if options.evidence:
                options.evidence.write_text(json.dumps(results, indent=1))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    replay.add_options(parser, "HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--size", type=int, default=len(REPORTED))
    parser.add_argument("--tuning", action="store_true", help="use the items kept for tuning")
    parser.add_argument("--max-tokens", type=int, default=700)
    parser.add_argument("--checks", nargs="*", default=["faithfulness"])
    parser.add_argument("--evidence", type=Path, help="write every reply and finding here")
    options = parser.parse_args()
    results = asyncio.run(collect(options))
    for check in options.checks:
        print(f"\n| Kind | Steps | {check} | Calls | Uncached prompt tokens |\n" + "|---" * 5 + "|")
        found = [
            (result["kind"], result["findings"][check]) for result in results if result["reply"]
        ]
        for kind, finding in sorted(found, key=lambda pair: pair[0]):
            outcome = ", ".join(
                filter(None, [finding["label"] or finding["status"], finding["reason"]])
            )
            uncached = finding["usage"]["input_tokens"] - finding["usage"]["cached_tokens"]
            steps = finding["detail"].get("step_count", "")
            print(f"| {kind} | {steps} | {outcome} | {finding['calls']} | {uncached} |")
        done = [finding for _, finding in found if finding["label"]]
        unsure = rate(sum(finding["label"] == "inconclusive" for finding in done), len(done))
        calls = statistics.median([finding["calls"] for finding in done] or [0])
        print(f"\nOf {len(results)} replies, {len(done)} were checked. Inconclusive: {unsure}.")
        print(f"Median calls: {calls:g}.")


if __name__ == "__main__":
    main()
