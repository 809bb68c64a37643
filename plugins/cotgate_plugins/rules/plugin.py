"""Registers the `rules` stage."""

from cotgate import Phase, StageSpec, hookimpl
from cotgate_plugins.rules.settings import NAME, RuleSettings
from cotgate_plugins.rules.stage import RulesStage


@hookimpl
def cotgate_stages() -> list[StageSpec]:
    return [
        StageSpec(
            NAME,
            Phase.GUARD,
            RulesStage,
            RuleSettings,
            screen=lambda stage: stage.screen,
            join=RulesStage.joined,
        )
    ]
