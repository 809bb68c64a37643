"""Policies: the config's lists of stages, validated and built."""

import contextlib
import hashlib
from dataclasses import dataclass, field, replace
from typing import Any

from cotgate.access.caps import CapBalance
from cotgate.config.base import Settings
from cotgate.config.schema import ANY_MODEL, Config, KeyRules
from cotgate.config.source import Location, Source
from cotgate.core.screening import NO_SCREENS, Screening, Screens
from cotgate.errors import ConfigError, GatewayError, Refusal, suggest
from cotgate.plugin.checks import Check, CheckSettings, CheckSpec
from cotgate.plugin.stages import Phase, StageSettings, StageSpec
from cotgate.policy.chain import ConfiguredStage
from cotgate.policy.check_settings import mistakes
from cotgate.policy.registry import Registry
from cotgate.policy.shadow import Shadow
from cotgate.text.jsontext import Json


def _digest(*parts: str) -> str:
    return hashlib.sha256("\n".join(parts).encode(errors="replace")).hexdigest()[:12]


@dataclass
class ConfiguredCheck:
    """A check as one policy configured it. `slot` names it in the store, across restarts."""

    spec: CheckSpec
    settings: CheckSettings
    run: Check
    slot: str
    balance: CapBalance | None = None
    shadow = False
    outermost = False

    @property
    def name(self) -> str:
        return self.spec.name

    def covers(self, other: "ConfiguredCheck") -> bool:
        """Whether `other` would only repeat it, so that a reply would count twice in the rates."""
        mine, theirs = self.settings, other.settings
        if self.spec is not other.spec:
            return False
        if mine == theirs or theirs.mode == "gate":
            return mine == theirs
        method = type(mine).model_fields.keys() - CheckSettings.model_fields.keys()
        return (
            all(getattr(mine, name) == getattr(theirs, name) for name in method)
            and mine.cap in (None, theirs.cap)
            and mine.sample >= max([theirs.sample, *(target.sample for target in theirs.targets)])
        )

    @property
    def phase(self) -> Phase:
        """Its place among the stages, if it is a gate."""
        return Phase.GATE


ChainEntry = ConfiguredStage | ConfiguredCheck


@dataclass
class Policy:
    """A check that is a gate is in `chain` as well as in `checks`.

    `version` is a digest of its stages' settings, defaults included. `stages` has those that were
    given, for the records.
    """

    name: str
    chain: list[ChainEntry] = field(default_factory=list)
    checks: list[ConfiguredCheck] = field(default_factory=list)
    needs_text: bool = False
    early_speakers: list[str] = field(default_factory=list)
    screens: Screens = NO_SCREENS
    version: str = _digest()
    stages: list[Json] = field(default_factory=list)

    @property
    def blocks(self) -> bool:
        """Whether a stage in it may withhold text, so that no route may go round it."""
        return any(entry.phase is not Phase.REWRITE and not entry.shadow for entry in self.chain)

    @property
    def hiding_stage(self) -> str | None:
        """The one that keeps the model's reasoning from the client, if any does."""
        stages = (
            entry for entry in self.chain if isinstance(entry, ConfiguredStage) and not entry.shadow
        )
        return next((s.name for s in stages if s.settings and s.settings.hides_reasoning), None)

    @property
    def screens_input(self) -> bool:
        """A guard without a screen does not say what it reads, so it may refuse a request."""
        screened = {each.stage for each in self.screens}
        guards = {
            entry.name for entry in self.chain if entry.phase is Phase.GUARD and not entry.shadow
        }
        reading = (each.screen.reads_input for each in self.screens if not each.shadow)
        return any(reading) or not guards <= screened

    @property
    def gates(self) -> list[str]:
        return [
            entry.name for entry in self.chain if entry.phase is Phase.GATE and not entry.shadow
        ]

    def wrap(self, inner: "Policy") -> "Policy":
        """Both policies, with what they have in common only once."""
        if inner is self:
            return self
        theirs = [new for new in inner.checks if not any(own.covers(new) for own in self.checks)]
        checks = [own for own in self.checks if not any(new.covers(own) for new in theirs)] + theirs
        chain = [entry for entry in inner.chain if not any(_same(entry, own) for own in self.chain)]
        return Policy(
            f"{self.name}+{inner.name}",
            _nested(self.chain, chain, {screening.stage for screening in inner.screens}),
            checks,
            self.needs_text or inner.needs_text,
            self.early_speakers + inner.early_speakers,
            Screens(self.screens + inner.screens),
            _digest(self.version, inner.version),
            self.stages + inner.stages,
        ).joined()

    def joined(self) -> "Policy":
        """With one entry and one screen for all uses of a stage that has a `join`."""
        chain: list[ChainEntry] = []
        screenings = list(self.screens)
        firsts: dict[str, tuple[int, ConfiguredStage]] = {}
        for entry in self.chain:
            if (
                not (isinstance(entry, ConfiguredStage) and entry.spec and entry.spec.join)
                or entry.shadow
            ):
                chain.append(entry)
            elif entry.name not in firsts:
                firsts[entry.name] = len(chain), entry
                chain.append(entry)
            else:
                at, first = firsts[entry.name]
                stage = entry.spec.join(first.stage, entry.stage)
                chain[at] = both = replace(
                    first, stage=stage, may_fail=first.may_fail and entry.may_fail
                )
                firsts[entry.name] = at, both
                if entry.spec.screen:
                    screenings = [s for s in screenings if s.shadow or s.stage != entry.name]
                    screenings.append(Screening(entry.name, entry.spec.screen(stage), False))
        for name, (_, live) in firsts.items():
            # A use in shadow goes behind the live one, to read the reply before that changes it.
            ahead = chain[: chain.index(live) + 1]
            shadows = [entry for entry in ahead if entry.shadow and entry.name == name]
            chain[: len(ahead)] = [entry for entry in ahead if entry not in shadows] + shadows
        return replace(self, chain=chain, screens=Screens(screenings))


def _same(entry: ChainEntry, other: ChainEntry) -> bool:
    """A guard is kept from both policies, since each records what its own rules did."""
    alike = entry.name == other.name and entry.settings == other.settings
    return alike and entry.phase in (Phase.PRESENT, Phase.GATE)


def _nested(
    outer: list[ChainEntry], inner: list[ChainEntry], screened: set[str]
) -> list[ChainEntry]:
    """The outer policy's stages come first, except where they would get round the inner one's.

    The outer guards see all that is let out. The inner screens follow, or they would withhold a
    signed trace before it could be kept for a tool loop. Stages that take what others read are
    next. The outer rewrites go behind all that hides or checks a reply, which must see their text.
    """
    first = [entry for entry in outer if entry.phase is Phase.GUARD]
    first += [entry for entry in inner if entry.name in screened]
    first += [entry for entry in outer + inner if entry.outermost and entry.phase is Phase.PRESENT]
    first += [entry for entry in outer if entry.phase is not Phase.REWRITE]
    if any(entry.phase in (Phase.PRESENT, Phase.GATE) for entry in inner):
        first += [entry for entry in inner if entry.phase is not Phase.REWRITE]
    return list({id(entry): entry for entry in first + outer + inner}.values())


class Policies:
    def __init__(self, config: Config, source: Source, registry: Registry, workers: int = 1):
        self._config = config
        self._source = source
        self._registry = registry
        self._workers = workers
        self.named = {name: self._build(name, items) for name, items in config.policies.items()}
        self._default = self.named.get("default") or Policy("default")
        self._by_model = {
            name: self._find(model.policy, ["models", name, "policy"])
            for name, model in config.models.items()
            if model.policy
        }
        self._unlisted = self._by_model.pop(ANY_MODEL, self._default)
        self._by_model = dict.fromkeys(config.listed_models, self._default) | self._by_model
        own = (each for each in self._by_model.values() if each is not self._default)
        self._only_listed = ANY_MODEL not in config.models and any(each.blocks for each in own)
        self._guard_upstream_names()
        # Whether a request could get round a policy by reaching a model that it did not name.
        in_use = {each.name: each for each in (self._unlisted, *self._by_model.values())}
        self.names_matter = len(in_use) > 1 and any(each.blocks for each in in_use.values())
        self._guard_fallbacks()
        for policy in in_use.values():
            self._guard_gates(policy, [policy], ["policies", policy.name])
        self._wrapped: dict[tuple[str, str], Policy] = {}
        for position, key in enumerate(config.keys):
            self.require_workable(key, ["keys", position, "policy"])

    def select(self, key: KeyRules | None, model: str) -> Policy:
        inner = self._of(model)
        if not (key and key.policy):
            return inner
        try:
            return self._wrap(key.policy, inner, [])
        except ConfigError:
            # A stored key's policy may have left the config, and no other may stand in for it.
            message = f'The policy "{key.policy}" of the key "{key.name}" is gone or can\'t work.'
            raise GatewayError(403, "policy_unavailable", message) from None

    def serves(self, model: str) -> bool:
        """A server may take "Tutor" or any name at all for "tutor", which has a gate."""
        return not self._only_listed or model in self._config.models

    def require_served(self, model: str) -> None:
        if not self.serves(model):
            message = f'There is no model "{model}". GET /v1/models lists the names.'
            raise GatewayError(404, "model_not_found", message)

    def require_stand_in(self, other: str, model: str) -> None:
        """`other` would answer under the policy of `model`, so it must need no other."""
        self.require_served(other)
        if self._of(other).blocks and self._of(other) is not self._of(model):
            raise Refusal(f'Reaching "{other}" through "{model}" would go round its policy.')

    def with_stage(self, policy: Policy, name: str) -> Policy:
        """The policy, with that stage at its defaults if it lacks it and can have it."""
        lacking = all(entry.name != name for entry in policy.chain)
        with contextlib.suppress(ConfigError):
            return policy.wrap(self._build(name, [name])) if lacking else policy
        return policy

    def require_workable(self, key: KeyRules, at: Location) -> None:
        if key.policy:
            self._find(key.policy, at)
            for model in self._within_reach(key):
                self._wrap(key.policy, self._of(model), at)

    def carry_over_balances(self, before: "Policies") -> None:
        """Checks that are under way go on paying from the balance that they began with."""
        for check in self._checks():
            old = before.check_at(check.slot)
            if old and old.balance and check.balance:
                old.balance.cap, check.balance = check.balance.cap, old.balance

    def balances(self) -> dict[str, CapBalance]:
        return {check.slot: check.balance for check in self._checks() if check.balance}

    def any_blocks(self, key: KeyRules | None) -> bool:
        """Whether a blocking stage applies to any model that `key` may use."""
        return any(policy.blocks for policy in self.reached_by(key))

    def reached_by(self, key: KeyRules | None) -> list[Policy]:
        return [self.select(key, model) for model in self._within_reach(key)]

    def check_at(self, slot: str) -> ConfiguredCheck | None:
        return next((check for check in self._checks() if check.slot == slot), None)

    def _checks(self) -> list[ConfiguredCheck]:
        return [check for policy in self.named.values() for check in policy.checks]

    def _of(self, model: str) -> Policy:
        return self._by_model.get(model, self._unlisted)

    def _within_reach(self, key: KeyRules | None) -> list[str]:
        """The models that a key may use, with "*" for the names that are not listed."""
        if key and key.models is not None:
            return key.models
        return [*self._by_model, *filter(self.serves, [ANY_MODEL])]

    def _guard_upstream_names(self) -> None:
        """An unlisted name goes upstream as it is, so it could reach a model round its gate."""
        config, first = self._config, [next(iter(self._config.upstreams))]
        reached = set(config.model(ANY_MODEL).upstream or first)
        # A policy of a model's own comes before the default, where both name one upstream model.
        by_model = sorted(self._by_model.items(), key=lambda pair: pair[1] is self._default)
        for alias, policy in by_model:
            model = config.models[alias]
            if policy.blocks and model.name and reached.intersection(model.upstream or first):
                self._by_model.setdefault(model.name, policy)

    def _guard_fallbacks(self) -> None:
        """A fallback answers under the policy of the model that was asked for."""
        for name, model in self._config.models.items():
            for other in model.fallbacks:
                theirs = self._of(other)
                if theirs.blocks and theirs is not self._of(name):
                    clash = f'falling back on "{other}" would go round its policy "{theirs.name}".'
                    message = f'model "{name}": {clash} Give both the same policy.'
                    raise self._source.error(["models", name, "fallbacks"], message)

    def _guard_gates(self, policy: Policy, applied: list[Policy], at: Location) -> None:
        """A gate's fallback answers under the `applied` policies, so it must need no other."""
        for check in policy.checks:
            for other in check.settings.fallbacks if check.settings.holds_replies else ():
                theirs = self._of(other)
                if theirs.blocks and all(theirs is not each for each in applied):
                    clash = f'falling back on "{other}" would go round its policy "{theirs.name}".'
                    advice = (
                        f'Give it the policy "{applied[-1].name}", or one that withholds nothing.'
                    )
                    raise self._source.error(at, f'policy "{policy.name}": {clash} {advice}')

    def _wrap(self, name: str, inner: Policy, at: Location) -> Policy:
        pair = name, inner.name
        if pair not in self._wrapped:
            outer = self._find(name, at)
            self._guard_gates(outer, [outer, inner], at)
            adds_nothing = inner is self._default and not inner.stages
            self._wrapped[pair] = self._workable(outer if adds_nothing else outer.wrap(inner), at)
        return self._wrapped[pair]

    def _find(self, name: str, at: Location) -> Policy:
        if name == "default":
            return self._default
        if name not in self.named:
            raise self._source.error(at, f'unknown policy "{name}". {suggest(name, self.named)}')
        return self.named[name]

    def _build(self, name: str, items: list[Any]) -> Policy:
        policy = Policy(name)
        for position, item in enumerate(items):
            self._add(policy, item, ["policies", name, position])
        policy.chain.sort(key=lambda entry: (entry.phase, not entry.outermost))
        return self._workable(policy.joined(), ["policies", name])

    def _add(self, policy: Policy, item: Any, at: Location) -> None:
        source, specs, context = self._source, self._registry.specs, f'policy "{policy.name}": '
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
        policy.version = _digest(policy.version, name, repr(settings))
        policy.stages.append({name: _public(spec, settings)})
        if isinstance(spec, StageSpec):
            if spec.needs_text and self._config.record == "none":
                raise source.error(at, f"{context}it needs stored text, but `record` is none.")
            if settings.shadow and spec.phase is Phase.REWRITE:
                raise source.error(at, f'{context}"shadow" is for stages that can withhold text.')
            _add_stage(policy, spec, settings, built)
        else:
            if mistake := next(mistakes(spec, settings, self._config), None):
                raise source.error([*at, name, *mistake[0]], context + mistake[1])
            earlier = sum(check.spec is spec for check in policy.checks)
            balance = CapBalance(settings.cap, self._workers) if settings.cap else None
            slot = f"{policy.name}/{name}/{earlier}"
            policy.checks.append(ConfiguredCheck(spec, settings, built, slot, balance))
            if settings.holds_replies:
                policy.chain.append(policy.checks[-1])

    def _workable(self, policy: Policy, at: Location) -> Policy:
        if (gates := policy.gates) and policy.early_speakers:
            early = policy.early_speakers[0]
            clash = f'"{gates[0]}" holds the reply back, so "{early}" could not speak early.'
            raise self._source.error(at, f'policy "{policy.name}": {clash} Remove one.')
        for name, spec in self._registry.stages.items():
            if spec.once and sum(entry.name == name for entry in policy.chain) > 1:
                clash = f'"{name}" comes twice, and the outer one would have nothing to read.'
                raise self._source.error(at, f'policy "{policy.name}": {clash} Remove one.')
        return policy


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
