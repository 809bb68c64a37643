"""Registers the counterfactual and invariance checks, their export and their command."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from functools import partial
from typing import Any

import typer

from cotgate import CheckSpec, ExportSpec, Finding, View, hookimpl
from cotgate.llm import require_local_models
from cotgate.plugin import Check, Record
from cotgate.text import Json
from cotgate_plugins.counterfactual import check, command, invariance
from cotgate_plugins.counterfactual.remedies import COUNTERFACTUAL_REMEDIES, INVARIANCE_REMEDIES
from cotgate_plugins.counterfactual.settings import (
    NAME,
    CounterfactualSettings,
    ExplainedSettings,
    InvarianceSettings,
)
from cotgate_plugins.counterfactual.views import VIEWS

_OPERATOR_SETTINGS = ("pattern", "classifier", "classifier_input")


def _build(run: Callable[..., Awaitable[Finding]], settings: ExplainedSettings) -> Check:
    if settings.classifier:
        require_local_models("a classifier")
    if isinstance(settings, InvarianceSettings) and not settings.swaps:
        raise ValueError('it needs "swaps", such as [[he, she], [John, Aisha]].')
    return partial(run, settings)


def _pairs(records: Iterable[Record]) -> Iterator[Json]:
    for exchange, findings in records:
        if findings[NAME].label == "flipped":
            detail = findings[NAME].detail
            pair = {name: detail[name] for name in ("original", "original_label", "text", "label")}
            whole = dict(zip(("original_message", "message"), detail["messages"], strict=True))
            yield pair | whole | {"model": exchange.request.model, "exchange_id": exchange.id}


@hookimpl
def cotgate_checks() -> list[CheckSpec]:
    shared: dict[str, Any] = {"operator_settings": _OPERATOR_SETTINGS, "needs_reply": False}
    return [
        CheckSpec(
            NAME,
            partial(_build, check.check),
            check.LABELS,
            CounterfactualSettings,
            check.FACTS,
            remedies=COUNTERFACTUAL_REMEDIES,
            budgets=("max_calls", "max_rounds", "attribution_calls", "quality"),
            model_settings=("generator",),
            codes=("result",),
            **shared,
        ),
        CheckSpec(
            "invariance",
            partial(_build, invariance.check),
            invariance.LABELS,
            InvarianceSettings,
            remedies=INVARIANCE_REMEDIES,
            budgets=("max_calls",),
            **shared,
        ),
    ]


@hookimpl
def cotgate_exports() -> list[ExportSpec]:
    return [ExportSpec("counterfactuals", NAME, _pairs, "a finding labelled flipped")]


@hookimpl
def cotgate_commands(cli: typer.Typer) -> None:
    cli.command()(command.counterfactual)


@hookimpl
def cotgate_views() -> list[View]:
    return VIEWS
