"""Content latency for an unchanged thinking model, with a sidecar that drafts updates.

Each item is streamed once, live, since when an update arrives depends on the server's speed. The
baseline is that same reply without its updates. Finished items are cached.
"""

import argparse
import asyncio
import hashlib
import json
import os
import sys
from typing import Any

from benchmarks import replay
from benchmarks.disclosure import latency
from benchmarks.disclosure.latency import Item, Run
from cotgate.testing import running_gateway
from cotgate_plugins.disclosure import prompts


async def record_of(options: argparse.Namespace, item: Item) -> dict[str, Any]:
    settings = {"mode": "sidecar", "gates": options.gates, "draft_every": options.draft_every}
    settings |= {"drafter": options.drafter} if options.drafter else {}
    request = {"model": options.model, "temperature": 0.6, "top_p": 0.95, "seed": 1}
    request |= {"max_tokens": options.max_tokens, "stream": True}
    identity = json.dumps([settings, request, item.question, prompts.DRAFT_EXAMPLES])
    file = options.cache / f"sidecar-{hashlib.sha256(identity.encode()).hexdigest()[:24]}.json"
    if not file.exists():
        policy = [{"disclosure": settings}]
        async with running_gateway(options.upstream, policy, record="all") as gateway:
            answered = await gateway.chat(item.question, os.getenv("OPENAI_API_KEY"), **request)
            record = await gateway.record(answered)
        if record["error"]:
            raise SystemExit(f"The request failed: {answered.raw[-500:].decode()}")
        options.cache.mkdir(exist_ok=True)
        file.write_text(json.dumps(record))
    return json.loads(file.read_text())


def without_updates(item: Item, record: dict[str, Any]) -> Run:
    unchanged = record | {"reply": record["attempts"][0]["reply"]}
    run, silence = (
        latency.run_of(item, unchanged),
        record["findings"][0]["detail"]["private_tokens"],
    )
    nothing = dict.fromkeys(("side_tokens", "sent", "held", "dropped", "flagged"), 0)
    waits = dict.fromkeys(latency.MEASURES, silence) | {"ari": (silence + run["tokens"]) / 2}
    return run | nothing | waits | {"sentences": []}


async def collect(options: argparse.Namespace) -> dict[str, list[Run]]:
    before, after = [], []
    items = latency.items(options)
    records = await replay.at_most(options.concurrency, (record_of(options, i) for i in items))
    for item, record in zip(items, records, strict=True):
        before.append(without_updates(item, record))
        after.append(latency.run_of(item, record))
        shown = ("solved", "tokens", "side_tokens", "first_content", "sent", "dropped", "outcome")
        print({name: after[-1][name] for name in shown}, record["duration"], file=sys.stderr)
    return {"think, then answer": before, f"sidecar, {' and '.join(options.gates)}": after}


def main() -> None:
    parser = latency.parser(__doc__, "HuggingFaceTB/SmolLM3-3B", size=8, tokens=1200)
    parser.add_argument("--gates", nargs="+", default=["numbers"])
    parser.add_argument("--drafter")
    parser.add_argument("--concurrency", type=int, default=3)
    parser.add_argument("--draft-every", type=int, default=120)
    options = parser.parse_args()
    latency.report(options, asyncio.run(collect(options)))


if __name__ == "__main__":
    main()
