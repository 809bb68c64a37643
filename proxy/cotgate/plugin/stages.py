"""What a stage is, and how a plugin declares one."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Literal

from cotgate.config.base import Settings
from cotgate.core.events import Events
from cotgate.core.finding import Fact
from cotgate.core.request import Request
from cotgate.core.screening import Screen
from cotgate.plugin.flow import Flow
from cotgate.text.jsontext import Json

CallNext = Callable[[Request], Events]
Stage = Callable[[Flow, Request, CallNext], Events]
Preview = Callable[[Any, Flow, Request], Awaitable[Json]]
AcceptOutcome = Callable[[Json, Any], tuple[Any, Json]]


class Phase(IntEnum):
    """Where a stage sits, outermost first. Within a phase the config's order holds."""

    GUARD = 1
    PRESENT = 2
    GATE = 3
    REWRITE = 4


class StageSettings(Settings):
    """Subclass this to give a stage its settings."""

    on_error: Literal["fail", "allow"] = "fail"
    shadow: bool = False

    @property
    def hides_reasoning(self) -> bool:
        """If so, only `admin_key` may read what the model thought, in records or as evidence."""
        return False


@dataclass(frozen=True)
class StageSpec:
    """A stage that policies can name. `build` gets its settings, once per policy, at start-up.

    `needs_text` has the text of the policy's exchanges stored. `speaks_early` says that the
    stage is pointless unless its output leaves at once, so it can't share a policy with a gate.
    With `once`, a policy can't have it twice, as when it uses up what a second one would read.
    An `outermost` stage goes before the others of its phase, as when it takes what they read.
    `options` is what a request may hold in `cotgate.{name}`; that is refused under a policy without
    the stage. `preview` gets the built stage, and answers `POST /cotgate/{name}/preview`.
    `outcome` answers `POST /cotgate/{name}/outcomes`: from a finding's facts and the supplied
    truth, it gives the truth to store and the rest of the response. `labels` and `facts`
    describe the stage's findings to the report. `screen` gets the built stage, and gives its rules
    for requests, side calls and records. `codes` is as in a `CheckSpec`. `join` gets two built
    stages that a request would pass, and gives one that runs for both, in the outer one's place.
    """

    name: str
    phase: Phase
    build: Callable[[Any], Stage]
    settings: type[StageSettings] = StageSettings
    needs_text: bool = False
    speaks_early: bool = False
    once: bool = False
    outermost: bool = False
    options: type[Settings] | None = None
    preview: Preview | None = None
    outcome: AcceptOutcome | None = None
    labels: tuple[str, ...] = ()
    facts: tuple[Fact, ...] = ()
    screen: Callable[[Any], Screen] | None = None
    codes: tuple[str, ...] = ()
    join: Callable[[Any, Any], Stage] | None = None
