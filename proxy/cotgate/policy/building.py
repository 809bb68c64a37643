"""Building a policy from the config's list of stages and checks."""

from dataclasses import dataclass
from typing import Any

from cotgate.access.caps import CapBalance
from cotgate.config.base import Settings
from cotgate.config.schema import Config
from cotgate.config.source import Location, Source
from cotgate.core.screening import Screening, Screens
from cotgate.errors import suggest
from cotgate.plugin.checks import CheckSpec
from cotgate.plugin.stages import Phase, StageSettings, StageSpec
from cotgate.policy.chain import ConfiguredStage
from cotgate.policy.check_settings import mistakes
from cotgate.policy.policy import ConfiguredCheck, Policy, version_digest
from cotgate.policy.registry import Registry
from cotgate.policy.shadow import Shadow
from cotgate.text.jsontext import Json


@dataclass
class PolicyBuilder:
    """Each mistake raises a ConfigError that names its place in `source`."""

    config: Config
    source: Source
    registry: Registry
    workers: int

    def build(self, name: str, items: list[Any]) -> Policy:
        policy = Policy(name)
        for position, item in enumerate(items):
            self._add(policy, item, ["policies", name, position])
        policy.chain.sort(key=lambda entry: (entry.phase, not entry.outermost))
        policy = policy.joined()
        self.require_compatible(policy, ["policies", name])
        return policy

    def _add(self, policy: Policy, item: Any, at: Location) -> None:
        source, specs, context = self.source, self.registry.specs, f'policy "{policy.name}": '
        item = {item: {}} if isinstance(item, str) else item
        if not isinstance(item, dict) or len(item) != 1:
            example = "such as `- name: {setting: value}`. Check the indentation."
            raise source.error(at, f"{context}each entry is one stage, {example}")
        ((name, values),) = item.items()
        if name not in specs:
            raise source.error(at, f'{context}unknown stage "{name}". {suggest(str(name), specs)}')
        spec, context = specs[name], f'{context}stage "{name}": '
        values = {} if values is None else values
        settings: Any = source.parse(spec.settings, values, [*at, name], context)
        try:
            built: Any = spec.build(settings)
        except Exception as error:
            raise source.error(at, f"{context}{error}") from error
        policy.version = version_digest(policy.version, name, repr(settings))
        policy.stages.append({name: _public(spec, settings)})
        if isinstance(spec, StageSpec):
            if spec.needs_text and self.config.record == "none":
                raise source.error(at, f"{context}it needs stored text, but `record` is none.")
            if settings.shadow and spec.phase is Phase.REWRITE:
                raise source.error(at, f'{context}"shadow" is for stages that can withhold text.')
            _add_stage(policy, spec, settings, built)
        else:
            if mistake := next(mistakes(spec, settings, self.config), None):
                raise source.error([*at, name, *mistake[0]], context + mistake[1])
            earlier = sum(check.spec is spec for check in policy.checks)
            balance = CapBalance(settings.cap, self.workers) if settings.cap else None
            slot = f"{policy.name}/{name}/{earlier}"
            policy.checks.append(ConfiguredCheck(spec, settings, built, slot, balance))
            if settings.holds_replies:
                policy.chain.append(policy.checks[-1])

    def require_compatible(self, policy: Policy, at: Location) -> None:
        """Raises ConfigError if two of its stages can't work together."""
        if (gates := policy.gates) and policy.early_speakers:
            early = policy.early_speakers[0]
            clash = f'"{gates[0]}" holds the reply back, so "{early}" could not speak early.'
            raise self.source.error(at, f'policy "{policy.name}": {clash} Remove one.')
        for name, spec in self.registry.stages.items():
            if spec.once and sum(entry.name == name for entry in policy.chain) > 1:
                clash = f'"{name}" comes twice, and the outer one would have nothing to read.'
                raise self.source.error(at, f'policy "{policy.name}": {clash} Remove one.')


def _public(spec: StageSpec | CheckSpec, settings: Settings) -> Json:
    """A screen's patterns may be the very secrets that it guards, so only their number is kept."""
    given = settings.model_dump(mode="json", exclude_unset=True, warnings=False)
    if getattr(spec, "screen", None):
        return {name: f"{len(v)} given" if isinstance(v, list) else v for name, v in given.items()}
    return given


def _add_stage(policy: Policy, spec: StageSpec, settings: StageSettings, stage: Any) -> None:
    shadow = settings.shadow
    running = Shadow(spec.name, stage) if shadow else stage
    may_fail = settings.on_error == "allow"
    entry = ConfiguredStage(
        spec.name, spec.phase, running, may_fail, shadow, spec.outermost, settings, spec
    )
    policy.chain.append(entry)
    if spec.screen:
        policy.screens = Screens(
            (*policy.screens, Screening(spec.name, spec.screen(stage), shadow))
        )
    policy.needs_text |= spec.needs_text
    if spec.speaks_early and not shadow:
        policy.early_speakers.append(spec.name)
