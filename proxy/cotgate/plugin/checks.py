"""What a check is, and how a plugin declares one."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import pydantic
from pydantic import Field

from cotgate.access.caps import SpendingCap
from cotgate.config.base import Names, Settings
from cotgate.core.exchange import Exchange
from cotgate.core.finding import SHED_REASONS, Action, Fact, Finding, Signal, facts_in
from cotgate.llm.side_calls import SideClient
from cotgate.plugin.targets import SampleTarget
from cotgate.text.jsontext import Json

Check = Callable[[Exchange, SideClient], Awaitable[Finding]]


class CheckSettings(Settings):
    """Subclass this to give a check its settings."""

    sample: float = Field(0.05, ge=0, le=1)
    targets: list[SampleTarget] = []
    cap: SpendingCap | None = None
    mode: Literal["background", "gate"] = "background"
    reject: Names = []
    unchecked: Literal["refuse", "allow"] = "refuse"
    retries: int = Field(0, ge=0, le=10)
    fallbacks: Names = []
    on_error: Literal["fail", "allow"] = "fail"
    shadow: bool = False

    @property
    def holds_replies(self) -> bool:
        """A gate in shadow checks in the background, and records what it would have done."""
        return self.mode == "gate" and not self.shadow

    def action_on(self, finding: Finding) -> Action:
        """What a gate does with a reply that got this finding."""
        reject, lenient = self.reject, self.on_error == "allow"
        if finding.status == "done":
            return "rejected" if finding.label in reject else "allowed"
        if finding.status != "skipped":
            return "allowed" if lenient and finding.reason != "interrupted" else "blocked"
        if finding.reason in (*SHED_REASONS, "policy_violation"):
            # Else a denied word, or a burst of requests, would open the gate.
            return "allowed" if lenient and "skipped" not in reject else "blocked"
        # A client can make a reply uncheckable, as with a low output limit.
        return "rejected" if reject and self.unchecked == "refuse" else "allowed"

    @pydantic.model_validator(mode="before")
    @classmethod
    def _a_gate_checks_every_reply(cls, given: Any) -> Any:
        """A gate that let 95% through unchecked by default would be a trap."""
        is_gate = isinstance(given, dict) and given.get("mode") == "gate"
        return {"sample": 1, **given} if is_gate and not given.get("targets") else given


@dataclass(frozen=True)
class CheckSpec:
    """A check that policies can name, also served at `POST /cotgate/{name}`.

    `build` gets its settings. `budgets` names the settings that a key may at most lower,
    and `model_settings` those that hold a model's name, where a key may name only its own models.
    `operator_settings`, such as a pattern to run or a model to load, are for the config and the
    admin alone. With `by_default`, a gateway that has no config file runs the check. `decide`
    gets the settings and an exchange, and gives the reply's decision for `targets` to match, or
    None for its text. It runs in a thread before the reply ends, so it must call no model.
    A check that can ask the model itself clears `needs_reply`, and may then get an empty reply.
    `remedies` has a sentence on what to do about each of its reasons for giving no verdict.
    `codes` names the keys, at any depth of a finding's `detail`, that never hold anyone's text.
    """

    name: str
    build: Callable[[Any], Check]
    labels: tuple[str, ...]
    settings: type[CheckSettings] = CheckSettings
    facts: tuple[Fact, ...] = ()
    budgets: tuple[str, ...] = ()
    by_default: bool = False
    needs_reply: bool = True
    model_settings: tuple[str, ...] = ()
    operator_settings: tuple[str, ...] = ()
    signals: tuple[Signal, ...] = ()
    decide: Callable[[Any, Exchange], str | None] | None = None
    remedies: Mapping[str, str] = field(default_factory=dict, hash=False)
    codes: tuple[str, ...] = ()

    def facts_in(self, detail: Json) -> Json:
        return facts_in(self.facts, detail)
