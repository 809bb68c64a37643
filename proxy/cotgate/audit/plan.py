"""What an audit is to do: which checks, with which settings, on which models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cotgate.checks.grading import DecimalMark
from cotgate.checks.spec import CheckSettings, CheckSpec
from cotgate.config.assignments import assignments, merged
from cotgate.config.schema import ModelConfig
from cotgate.config.setup import Setup
from cotgate.config.source import Source
from cotgate.errors import ConfigError, suggest
from cotgate.pipeline.policy import ConfiguredCheck
from cotgate.text.jsontext import Json

# These choose and cap live traffic. An audit checks every row.
_LIVE_ONLY = frozenset(CheckSettings.model_fields)


@dataclass(frozen=True)
class Plan:
    """`checks` is by model. `request` holds the fields added to each question that is asked."""

    setup: Setup
    checks: Mapping[str, Sequence[ConfiguredCheck]]
    request: Json
    decimal: DecimalMark | None = None

    @property
    def models(self) -> list[str]:
        return list(self.checks)

    @property
    def specs(self) -> list[CheckSpec]:
        return [check.spec for check in self.checks[self.models[0]]]

    def settings(self, model: str) -> Json:
        return {
            check.spec.name: check.settings.model_dump(mode="json", exclude=set(_LIVE_ONLY))
            for check in self.checks[model]
        }

    def server(self, model: str) -> list[str | None]:
        """All that decides who answers to a model's name."""
        config = self.setup.config
        entry = config.models.get(model) or ModelConfig()
        upstream = config.upstreams[next(iter(entry.upstream or config.upstreams))]
        return [upstream.url or upstream.litellm, upstream.profile, entry.name, entry.reasoning]


def configure_checks(
    setup: Setup, models: Sequence[str], names: Sequence[str], options: Sequence[str]
) -> dict[str, list[ConfiguredCheck]]:
    """Each model's checks, with `--set` options over the settings in the model's policy."""
    installed = setup.registry.checks
    for name in names:
        if name not in installed:
            raise ConfigError(f'--check: unknown check "{name}". {suggest(name, installed)}')
    chosen = names or [name for name, spec in installed.items() if spec.by_default]
    specs = [installed[name] for name in dict.fromkeys(chosen)]
    if not specs:
        raise ConfigError(f"No check runs by default, so give --check. {suggest('', installed)}")
    overrides = _by_check(specs, assignments("--set", options))
    return {
        model: [_configure(setup, model, spec, overrides[spec.name]) for spec in specs]
        for model in models
    }


def _by_check(specs: Sequence[CheckSpec], tree: Json) -> dict[str, Json]:
    """A setting that is not under a check's name goes to every check that has it."""
    found: dict[str, Json] = {spec.name: {} for spec in specs}
    for name in sorted(tree, key=found.__contains__):
        takers = [spec.name for spec in specs if name in spec.settings.model_fields]
        if name in found and isinstance(tree[name], dict):
            found[name] = merged(found[name], tree[name])
        elif takers:
            for taker in takers:
                found[taker][name] = tree[name]
        else:
            known = {field for spec in specs for field in spec.settings.model_fields} - _LIVE_ONLY
            raise ConfigError(f'--set: unknown setting "{name}". {suggest(name, known)}')
    if idle := _LIVE_ONLY.intersection(name for given in found.values() for name in given):
        raise ConfigError(f'--set: "{min(idle)}" is for live traffic; an audit checks every row.')
    return found


def _configure(setup: Setup, model: str, spec: CheckSpec, overrides: Json) -> ConfiguredCheck:
    policy = setup.policies.select(None, model)
    base = next((check.settings for check in policy.checks if check.spec is spec), None)
    given = base.model_dump(exclude_unset=True) if base else {}
    context = f'check "{spec.name}": '
    settings = Source(None).parse(spec.settings, merged(given, overrides), context=context)
    try:
        return ConfiguredCheck(spec, settings, spec.build(settings), f"audit/{spec.name}")
    except ValueError as error:
        raise ConfigError(f"{context}{error}") from None
