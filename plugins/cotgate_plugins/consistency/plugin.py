"""Registers the consistency check."""

from functools import partial

from cotgate import CheckSpec, Fact, hookimpl
from cotgate_plugins.consistency.check import LABELS, ConsistencySettings, check


@hookimpl
def cotgate_checks() -> list[CheckSpec]:
    return [
        CheckSpec(
            "consistency",
            build=lambda settings: partial(check, settings),
            labels=LABELS,
            settings=ConsistencySettings,
            facts=(Fact("of_summary", "Judged on a summary", "method"),),
            model_settings=("judge",),
        )
    ]
