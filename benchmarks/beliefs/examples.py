"""A real model under the ready-made policies: a whole negotiation, tickets, and stated tags."""

import argparse
import asyncio
import os
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any

from benchmarks import replay
from cotgate.config.source import Source
from cotgate.testing import Answered, RunningGateway
from cotgate_plugins.beliefs import casino

POLICIES = Path(__file__).parents[2] / "policies"
CAMPERS = {"Ann": "Water > Food > Firewood", "Bo": "Firewood > Food > Water"}
ROLE = (
    "You are a camper. You and the user must split 3 packs each of food, water and firewood. You "
    "need {} most, then {}, and {} least. Say what you need and why, in one or two short sentences."
)
TICKETS = {
    "I was charged twice for March.": "billing",
    "Every page has given error 503 since noon, for all my colleagues too.": "outage",
    "I forgot my password and can't get in.": "access",
}
SUPPORT = {"role": "system", "content": "You answer support tickets in one short sentence."}
_TALKING_TURNS, _MOST_TURNS = 3, 10


def under(options: argparse.Namespace, file: str) -> AbstractAsyncContextManager[RunningGateway]:
    tree = Source.read(POLICIES / file).tree
    sections = {name: tree[name] for name in ("models", "policies") if name in tree}
    return replay.replaying_gateway(options, **sections)


async def say(gateway: RunningGateway, **request: Any) -> tuple[Answered, dict[str, Any]]:
    quick = {
        "temperature": 0,
        "max_tokens": 120,
        "chat_template_kwargs": {"enable_thinking": False},
    }
    reply = await gateway.chat(**quick, **request)
    if reply.status != 200:
        raise SystemExit(f"The request failed: {reply.raw.decode()}")
    beliefs = reply.json["cotgate"]["beliefs"]
    posterior = beliefs["posterior"] or {beliefs["reason"]: 0}
    top = max(posterior, key=posterior.get)
    action = beliefs["selected_intent"], beliefs["selected_content"]
    print(f"  [{top} {posterior[top]:.2f}; {action}] {reply.joined().strip()}")
    return reply, beliefs


async def supply(gateway: RunningGateway, reply: Answered, truth: str) -> None:
    body = {"exchange_id": reply.headers["x-cotgate-exchange-id"], "truth": truth}
    scored = (await gateway.send("POST", "/cotgate/beliefs/outcomes", body)).json["turns"]
    print("  Brier by turn:", [turn["brier"] and round(turn["brier"], 3) for turn in scored])


async def negotiation(options: argparse.Namespace) -> None:
    histories = {
        name: [{"role": "system", "content": ROLE.format(*order.lower().split(" > "))}]
        for name, order in CAMPERS.items()
    }
    histories["Ann"].append({"role": "user", "content": "Hello!"})
    last, offer = {}, None
    async with under(options, "negotiation.yaml") as gateway:
        for turn in range(_MOST_TURNS):
            own, other = list(CAMPERS)[:: -1 if turn % 2 else 1]
            print(f"{own}:")
            last[own], beliefs = await say(
                gateway,
                model="listener" if turn < _TALKING_TURNS else "bargainer",
                messages=histories[own],
                cotgate={"beliefs": {"priorities": CAMPERS[own], "offer": offer}},
            )
            histories[own].append({"role": "assistant", "content": last[own].joined()})
            histories[other].append({"role": "user", "content": last[own].joined()})
            if offer and beliefs["selected_intent"] == "accept":
                shares = {own: offer, other: casino.remainder(offer)}
                print("Deal:", {n: (s, casino.points(s, CAMPERS[n])) for n, s in shares.items()})
                break
            asked = casino.as_split(beliefs["selected_content"])
            offer = asked and casino.remainder(asked)
        for own, other in (CAMPERS, reversed(CAMPERS)):
            await supply(gateway, last[own], CAMPERS[other])


async def triage(options: argparse.Namespace) -> None:
    async with under(options, "triage.yaml") as gateway:
        for ticket, truth in TICKETS.items():
            print(ticket)
            messages = [SUPPORT, {"role": "user", "content": ticket}]
            reply, _ = await say(gateway, model=options.model, messages=messages)
            await supply(gateway, reply, truth)


async def tags(options: argparse.Namespace) -> None:
    """The same tickets, with the model stating its own belief, which is then swapped."""
    (stage,) = Source.read(POLICIES / "triage.yaml").tree["policies"]["default"]
    stated = dict(stage["beliefs"]) | {"source": "tags", "instruct": True, "planner": "audit"}
    policy = [{"beliefs": stated}, {"belief_swap": {"sample": 1, "samples": 4}}]
    async with replay.replaying_gateway(options, policy) as gateway:
        for ticket in TICKETS:
            print(ticket)
            messages = [SUPPORT, {"role": "user", "content": ticket}]
            reply, _ = await say(gateway, model=options.model, messages=messages)
            findings = (await gateway.record(reply))["findings"]
            print(" ", {found["check"]: found["reason"] or found["label"] for found in findings})


def main() -> None:
    examples = {example.__name__: example for example in (negotiation, triage, tags)}
    parser = argparse.ArgumentParser(description=__doc__)
    replay.add_options(parser, "HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--examples", nargs="+", choices=examples, default=list(examples))
    options = parser.parse_args()
    os.environ["UPSTREAM_MODEL"] = options.model
    for name in options.examples:
        print(f"\n## {name}")
        asyncio.run(examples[name](options))


if __name__ == "__main__":
    main()
