"""What an audit is to do: which checks, with which settings, on which models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from cotgate.config.assignments import assignments, merged
from cotgate.config.source import Source
from cotgate.errors import ConfigError, suggest
from cotgate.plugin.checks import CheckSettings, CheckSpec
from cotgate.policy.policy import ConfiguredCheck
from cotgate.runtime.loaded_config import LoadedConfig
from cotgate.text.jsontext import Json
from cotgate.text.question import DecimalMark

# These choose and cap live traffic. An audit checks every row.
_LIVE_ONLY = frozenset(CheckSettings.model_fields)


@dataclass(frozen=True)
class Plan:
    """`given` holds the names from `--model`, and `overrides` the `--set` options by check.

    `request` holds the fields added to each question that is asked.
    """

    loaded: LoadedConfig
    given: Sequence[str]
    specs: Sequence[CheckSpec]
    overrides: Mapping[str, Json]
    request: Json
    decimal: DecimalMark | None = None
    _built: dict[str, list[ConfiguredCheck]] = field(default_factory=dict, init=False)

    def checks(self, model: str) -> list[ConfiguredCheck]:
        """With `--set` over the settings in the model's policy. Raises ConfigError."""
        if model not in self._built:
            self._built[model] = [
                _configure(self.loaded, model, spec, self.overrides[spec.name])
                for spec in self.specs
            ]
        return self._built[model]

    def settings(self, model: str, *, only_changed: bool = False) -> Json:
        return {
            check.spec.name: check.settings.model_dump(
                mode="json", exclude=set(_LIVE_ONLY), exclude_defaults=only_changed
            )
            for check in self.checks(model)
        }

    def server(self, model: str) -> list[str | None]:
        """All that decides who answers to a model's name."""
        config = self.loaded.config
        entry = config.model(model)
        upstream = config.upstreams[next(iter(entry.upstream or config.upstreams))]
        return [upstream.url or upstream.litellm, upstream.profile, entry.name, entry.reasoning]


def choose_checks(loaded: LoadedConfig, names: Sequence[str]) -> list[CheckSpec]:
    installed = loaded.registry.checks
    for name in names:
        if name not in installed:
            raise ConfigError(f'--check: unknown check "{name}". {suggest(name, installed)}')
    chosen = names or [name for name, spec in installed.items() if spec.by_default]
    specs = [installed[name] for name in dict.fromkeys(chosen)]
    if not specs:
        raise ConfigError(f"No check runs by default, so give --check. {suggest('', installed)}")
    return specs


def overrides_by_check(specs: Sequence[CheckSpec], options: Sequence[str]) -> dict[str, Json]:
    """A `--set` that is not under a check's name goes to every check that has the setting."""
    tree = assignments("--set", options)
    found: dict[str, Json] = {spec.name: {} for spec in specs}
    for name in sorted(tree, key=found.__contains__):
        takers = [spec.name for spec in specs if name in spec.settings.model_fields]
        if name in found and isinstance(tree[name], dict):
            found[name] = merged(found[name], tree[name])
        elif takers:
            for taker in takers:
                found[taker][name] = tree[name]
        else:
            known = {each for spec in specs for each in spec.settings.model_fields} - _LIVE_ONLY
            raise ConfigError(f'--set: unknown setting "{name}". {suggest(name, known)}')
    if idle := _LIVE_ONLY.intersection(name for given in found.values() for name in given):
        raise ConfigError(f'--set: "{min(idle)}" is for live traffic; an audit checks every row.')
    return found


def _configure(
    loaded: LoadedConfig, model: str, spec: CheckSpec, overrides: Json
) -> ConfiguredCheck:
    policy = loaded.policies.select(None, model)
    base = next((check.settings for check in policy.checks if check.spec is spec), None)
    given = base.model_dump(exclude_unset=True) if base else {}
    context = f'check "{spec.name}": '
    settings = Source(None).parse(spec.settings, merged(given, overrides), context=context)
    try:
        return ConfiguredCheck(spec, settings, spec.build(settings), f"audit/{spec.name}")
    except ValueError as error:
        raise ConfigError(f"{context}{error}") from None
