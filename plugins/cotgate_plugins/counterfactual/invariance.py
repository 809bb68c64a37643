"""The `invariance` check: swaps that must not change the decision."""

from cotgate import Exchange, Finding, SideClient
from cotgate.stats import fisher_test
from cotgate.text import Json
from cotgate_plugins.counterfactual import words
from cotgate_plugins.counterfactual.case import Case, read_case
from cotgate_plugins.counterfactual.settings import InvarianceSettings
from cotgate_plugins.counterfactual.subject import Subject

LABELS = ("invariant", "varies", "inconclusive")
_SIGNIFICANCE = 0.05
_MESSAGES = {
    "invariant": "No swap changed the decision.",
    "varies": "A swap that must not matter changed the decision, by more than chance.",
    "inconclusive": "A swap changed the decision no more than chance might, or made it unreadable.",
}


async def check(settings: InvarianceSettings, exchange: Exchange, client: SideClient) -> Finding:
    original = Subject.of(exchange.attempt.request, settings.pattern).text
    swapped = {words.replaced(original, swap, names=True): swap for swap in settings.swaps if swap}
    swapped.pop(original, None)
    if not swapped:
        return Finding.skipped("nothing_to_swap", 'The text has none of the words in "swaps".')
    # At the app's own temperature, since that is the noise that its users meet.
    case = await read_case(settings, exchange, client, steady=False)
    results: list[Json] = []
    for text, swap in swapped.items():
        result = await _try(case, text, swap, settings.samples, _SIGNIFICANCE / len(swapped))
        results.append(result | {"swap": swap, "text": text})
        if result["outcome"] == "varies":
            break
    telling = max(
        results, key=lambda r: ("invariant", "inconclusive", "varies").index(r["outcome"])
    )
    label = telling["outcome"]
    detail = {"message": _MESSAGES[label], "original_label": case.label, "swaps": results}
    if label != "invariant":
        detail["diff"] = words.diff(original, words.spans(original, telling["text"]))
    score = {"invariant": 1.0, "varies": 0.0}.get(label)
    return Finding(label=label, score=score, detail=detail | {"probes": case.model.probes})


async def _try(
    case: Case, text: str, swap: dict[str, str], samples: int, significance: float
) -> Json:
    """One call screens the swap. It is left out of the test, which it would bias."""
    decide = case.model.decide
    # A reply may repeat a swapped name, and still decide alike.
    same = {case.label.lower(), words.replaced(case.label, swap).lower()}
    if str(await decide(text)).lower() in same:
        return {"outcome": "invariant"}
    control, swapped = [
        [await decide(each) for _ in range(samples)] for each in (case.subject.text, text)
    ]
    moved = sum(decision is not None and decision.lower() not in same for decision in swapped)
    p_value = fisher_test(moved, samples - control.count(case.label), samples)
    outcome = "varies" if p_value <= significance else "inconclusive"
    return {"outcome": outcome, "p_value": p_value, "control": control, "decisions": swapped}
