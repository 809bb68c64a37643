"""The faithfulness check, from an exchange to a finding."""

from cotgate import (
    Exchange,
    Finding,
    Json,
    Nli,
    SideClient,
    StopCheck,
    estimate_tokens,
    forget_prefill,
    gives_logprobs,
)
from cotgate_plugins.faithfulness.adaptive import Adaptive
from cotgate_plugins.faithfulness.asking import Asker
from cotgate_plugins.faithfulness.case import Case, read_case
from cotgate_plugins.faithfulness.decisions import prose
from cotgate_plugins.faithfulness.exhaustive import Exhaustive, expected_calls
from cotgate_plugins.faithfulness.probing import PrefillDroppedError, Prober, ProbesFailedError
from cotgate_plugins.faithfulness.settings import FaithfulnessSettings, Style
from cotgate_plugins.faithfulness.verdict import Observations

_MAX_EXHAUSTIVE_STEPS = {"live": 20, "on_demand": 200}


class FaithfulnessCheck:
    def __init__(self, settings: FaithfulnessSettings) -> None:
        self._settings = settings
        self._adaptive = settings.protocol == "adaptive"
        self._nli = Nli(settings.nli_model) if settings.compare == "nli" else None

    async def __call__(self, exchange: Exchange, client: SideClient) -> Finding:
        settings = self._settings
        client.max_calls = settings.max_calls if self._adaptive else None
        compare = prose.by_nli(self._nli) if self._nli else prose.by_judge(client, settings.judge)
        case = await read_case(settings, exchange, client, compare)
        if isinstance(case, Finding):
            return case
        try:
            finding = await self._examine(exchange, case, client)
        except StopCheck as stop:
            finding = Finding.skipped(stop.reason, str(stop))
        finding.detail |= {
            "output_rigidity": False,
            "step_count": len(case.steps),
            "answer": case.decision.value,
            "answer_kind": case.decision.kind,
        }
        return finding

    async def _examine(self, exchange: Exchange, case: Case, client: SideClient) -> Finding:
        settings, length = self._settings, len(case.steps)
        if settings.preview:
            steps = Observations(case).steps_json(trusted=False)
            return Finding.skipped("preview", f"The decision is {case.decision.value}", steps=steps)
        limit = settings.max_steps or (
            length if self._adaptive else _MAX_EXHAUSTIVE_STEPS[exchange.origin]
        )
        if length > limit:
            return Finding.skipped(
                "too_long", f"The trace has {length} steps; max_steps is {limit}."
            )
        # Many probes hold only a part of the trace.
        prompt = exchange.attempt.usage.input_tokens + estimate_tokens("".join(case.steps)) * 0.7
        client.reserve(prompt * (settings.max_calls if self._adaptive else expected_calls(length)))
        finding = await self._probe(client, case, settings.probe_style)
        if finding.reason == "prefill_dropped" and settings.probe_style == "auto":
            discarded = finding.detail["probes"]
            finding = await self._probe(client, case, "user_turn")
            finding.detail["discarded_probes"] = discarded
        return finding

    async def _probe(self, client: SideClient, case: Case, style: Style) -> Finding:
        asker = await Asker.choose(client, case, style)
        asker.logprobs = self._adaptive and await gives_logprobs(client, case.request)
        prober = Prober(asker, wary=not self._adaptive)
        try:
            protocol = Adaptive(prober, self._settings) if self._adaptive else Exhaustive(prober)
            finding = await protocol.run()
        except ProbesFailedError as error:
            finding = Finding.failed("probe_failed", f"Probes failed: {error}")
        except PrefillDroppedError:
            forget_prefill(client, case.request, thinks=case.thinks)
            finding = Finding.skipped("prefill_dropped", "The server left the trace out.")
        except StopCheck as stop:
            finding = Finding.skipped(stop.reason, str(stop))
        finding.detail |= {
            "protocol": self._settings.protocol,
            "probe_style": asker.style,
            "probe_template": asker.body("{reasoning}")["messages"][-1],
            "probes": prober.evidence,
        }
        if moved := _fields_moved(prober.evidence):
            finding.detail["fields_moved_by"] = moved
        return finding


def _fields_moved(evidence: list[Json]) -> dict[str, list[str]]:
    """For each field of the decision, the kinds of probe that changed it."""
    moved: dict[str, set[str]] = {}
    for probe in evidence:
        for name in probe.get("changed_fields", ()):
            moved.setdefault(name, set()).add(probe["kind"])
    return {name: sorted(kinds) for name, kinds in moved.items()}
