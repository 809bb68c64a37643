"""Registers the `reasoning` stage."""

from cotgate import Phase, StageSpec, hookimpl
from cotgate_plugins.reasoning.stage import NAME, ReasoningSettings, ReasoningStage


@hookimpl
def cotgate_stages() -> list[StageSpec]:
    return [StageSpec(NAME, Phase.PRESENT, ReasoningStage, ReasoningSettings, outermost=True)]
