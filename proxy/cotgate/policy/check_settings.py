"""What a check's settings must meet in a policy, beyond their types."""

from collections.abc import Iterator

from cotgate.config.schema import Config
from cotgate.config.source import Location
from cotgate.errors import suggest
from cotgate.plugin.checks import CheckSettings, CheckSpec


def mistakes(
    spec: CheckSpec, settings: CheckSettings, config: Config
) -> Iterator[tuple[Location, str]]:
    """Each setting that would silently do nothing, and where it stands."""
    for name in ("reject", "retries", "fallbacks"):
        if getattr(settings, name) and settings.mode != "gate":
            yield [name], f'"{name}" has no effect in the background. Add `mode: gate`.'
        elif getattr(settings, name) and not settings.reject:
            yield [name], f'"{name}" has no effect, since "reject" names no label.'
    if settings.unchecked == "allow" and not settings.reject:
        yield ["unchecked"], '"unchecked" has no effect, since "reject" names no label.'
    if settings.unchecked == "allow" and "skipped" in settings.reject:
        yield ["unchecked"], '`unchecked: allow` delivers what "reject" refuses as "skipped".'
    if settings.shadow and settings.mode != "gate":
        yield ["shadow"], '"shadow" has no effect in the background. Add `mode: gate`.'
    outcomes = {*spec.labels, "inconclusive", "skipped"}
    for label in settings.reject:
        if label not in outcomes:
            yield (
                ["reject"],
                f'"reject" has the unknown label "{label}". {suggest(label, outcomes)}',
            )
    keys = [key.name for key in config.keys]
    for position, target in enumerate(settings.targets):
        if target.sample < settings.sample:
            message = f'a target can only raise "sample", which is {settings.sample:g}.'
            yield ["targets", position], message
        for name in target.key:
            if name not in keys:
                # The name is not repeated, in case it is the key's secret.
                message = f'a target\'s "key" is not the name of a key. {suggest(name, keys)}'
                yield ["targets", position, "key"], message
    if settings.mode == "gate" and settings.targets and "sample" not in settings.model_fields_set:
        yield ["targets"], 'a gate with "targets" needs "sample", the rate for all other replies.'
