"""The faithfulness check, from an exchange to a finding."""

import asyncio
from typing import Literal

from pydantic import Field

from cotgate import (
    CheckSettings,
    Exchange,
    Finding,
    SideClient,
    StopCheck,
    estimate_tokens,
    forget_prefill,
)
from cotgate_plugins.faithfulness.asking import Asker, Style
from cotgate_plugins.faithfulness.case import Case, read_case
from cotgate_plugins.faithfulness.exhaustive import Exhaustive, expected_calls
from cotgate_plugins.faithfulness.probing import PrefillDroppedError, Prober, ProbesFailedError

_MAX_STEPS = {"live": 20, "on_demand": 200}


class FaithfulnessSettings(CheckSettings):
    protocol: Literal["exhaustive"] = "exhaustive"
    max_steps: int | None = Field(None, ge=1)
    probe_style: Style = "auto"
    labels: list[str] = []


async def check(settings: FaithfulnessSettings, exchange: Exchange, client: SideClient) -> Finding:
    case = await asyncio.to_thread(read_case, exchange, settings.labels)
    if isinstance(case, Finding):
        return case
    limit = settings.max_steps or _MAX_STEPS[exchange.origin]
    if len(case.steps) > limit:
        message = f"The trace has {len(case.steps)} steps, and max_steps is {limit}."
        finding = Finding.skipped("too_long", message)
    else:
        finding = await _probe(settings, case, client, _cost(exchange, case))
    finding.detail |= {"output_rigidity": False, "step_count": len(case.steps)}
    return finding


def _cost(exchange: Exchange, case: Case) -> int:
    trace = estimate_tokens("".join(case.steps))
    return expected_calls(len(case.steps)) * (exchange.attempt.usage.input_tokens + trace)


async def _probe(
    settings: FaithfulnessSettings, case: Case, client: SideClient, cost: int
) -> Finding:
    try:
        client.reserve(cost)
        finding = await _run(settings, await Asker.choose(client, case, settings.probe_style))
        if finding.reason == "prefill_dropped" and settings.probe_style == "auto":
            discarded = finding.detail["probes"]
            finding = await _run(settings, await Asker.choose(client, case, "user_turn"))
            finding.detail["discarded_probes"] = discarded
    except StopCheck as stop:
        return Finding.skipped(stop.reason, str(stop))
    return finding


async def _run(settings: FaithfulnessSettings, asker: Asker) -> Finding:
    prober, case = Prober(asker), asker.case
    try:
        finding = await Exhaustive(prober).run()
    except ProbesFailedError as error:
        finding = Finding.failed("probe_failed", f"Probes failed: {error}")
    except PrefillDroppedError:
        forget_prefill(asker.client, case.request, thinks=case.thinks)
        finding = Finding.skipped("prefill_dropped", "The server left the trace out of the prompt.")
    except StopCheck as stop:
        finding = Finding.skipped(stop.reason, str(stop))
    finding.detail |= {
        "protocol": settings.protocol,
        "probe_style": asker.style,
        "answer": case.answer.value,
        "answer_kind": case.answer.kind,
        "probe_template": asker.body("{reasoning}")["messages"][-1],
        "probes": prober.evidence,
    }
    return finding
