"""Ways in which a request could reach a model without passing that model's policy."""

from collections.abc import Callable

from cotgate.config.schema import ANY_MODEL, Config
from cotgate.config.source import Location, Source
from cotgate.policy.policy import Policy

PolicyOf = Callable[[str], Policy]


def is_bypassed(policy: Policy, applied: list[Policy]) -> bool:
    """Whether a model with `policy` would lose a blocking stage by answering under `applied`."""
    return policy.blocks and all(policy is not each for each in applied)


def upstream_name_policies(
    config: Config, by_model: dict[str, Policy], default: Policy
) -> dict[str, Policy]:
    """The blocking policies of listed models, under the names that their upstreams know.

    An unlisted name goes upstream as it is, so it could otherwise reach a model round its gate.
    """
    first = [next(iter(config.upstreams))]
    reached = set(config.model(ANY_MODEL).upstream or first)
    found: dict[str, Policy] = {}
    # A policy of a model's own comes before the default, where both name one upstream model.
    for alias, policy in sorted(by_model.items(), key=lambda pair: pair[1] is default):
        model = config.models[alias]
        if policy.blocks and model.name and reached.intersection(model.upstream or first):
            found.setdefault(model.name, policy)
    return {name: policy for name, policy in found.items() if name not in by_model}


def require_safe_model_fallbacks(config: Config, policy_of: PolicyOf, source: Source) -> None:
    """A fallback answers under the policy of the model that was asked for."""
    for name, model in config.models.items():
        for other in model.fallbacks:
            if is_bypassed(theirs := policy_of(other), [policy_of(name)]):
                message = f'model "{name}": {_clash(other, theirs)} Give both the same policy.'
                raise source.error(["models", name, "fallbacks"], message)


def require_safe_gate_fallbacks(
    applied: list[Policy], policy_of: PolicyOf, source: Source, at: Location
) -> None:
    """For the gates of the first of `applied`. Their fallbacks answer under those policies only."""
    policy = applied[0]
    advice = f'Give it the policy "{applied[-1].name}", or one that withholds nothing.'
    for check in policy.checks:
        for other in check.settings.fallbacks if check.settings.holds_replies else ():
            if is_bypassed(theirs := policy_of(other), applied):
                raise source.error(at, f'policy "{policy.name}": {_clash(other, theirs)} {advice}')


def _clash(fallback: str, policy: Policy) -> str:
    return f'falling back on "{fallback}" would go round its policy "{policy.name}".'
