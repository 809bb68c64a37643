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
"""Sends a request through the later stages to the model, and gives the reply's events.

A stage may call it any number of times. Each call is a new attempt.
"""
Stage = Callable[[Flow, Request, CallNext], Events]
"""An async generator `(flow, request, call_next)` that yields the events of the reply.

One stage serves many requests at once, so keep a request's state in local variables.
"""
Preview = Callable[[Any, Flow, Request], Awaitable[Json]]
"""`async (stage, flow, request)`, giving the JSON that answers `POST /cotgate/{name}/preview`."""
AcceptOutcome = Callable[[Json, Any], tuple[Any, Json]]
"""Gets a finding's facts and a supplied truth. Returns the truth to store, and response fields."""


class Phase(IntEnum):
    """Where a stage sits, outermost first. Within a phase the config's order holds.

    The outermost stage sees the request first and the reply last.

    | Phase | For stages that |
    |---|---|
    | `GUARD` | Refuse or redact, and so must see all that comes in and goes out |
    | `PRESENT` | Choose what the client is shown, as by hiding the reasoning |
    | `GATE` | Hold a reply until it has been checked |
    | `REWRITE` | Change what the model is asked or writes, and withhold nothing |
    """

    GUARD = 1
    PRESENT = 2
    GATE = 3
    REWRITE = 4


class StageSettings(Settings):
    """The settings that every stage has. Subclass this to add a stage's own.

    An exception in a stage fails the request. With `on_error: allow` the reply goes on without the
    stage, unless that has already sent text of its own. With `shadow`, the reply passes untouched,
    and the stage is then tried on a copy to record what it would have done.
    """

    on_error: Literal["fail", "allow"] = "fail"
    shadow: bool = False

    @property
    def hides_reasoning(self) -> bool:
        """Override this to be true if the stage keeps the model's reasoning from the client.

        Only `admin_key` may then read that reasoning, in records or as evidence.
        """
        return False


@dataclass(frozen=True)
class StageSpec:
    """Declares a stage that policies can name.

    `build` gets an instance of `settings` and returns the `Stage`. It is called for each use in a
    policy, whenever the config is loaded. An exception in it is reported as a config error.

    | Field | Meaning |
    |---|---|
    | `needs_text` | The text of the policy's exchanges is stored |
    | `speaks_early` | Its output must leave at once, so it can't share a policy with a gate |
    | `once` | A policy can't have it twice, as when it uses up what a second would read |
    | `outermost` | It goes before the others of its phase, as when it takes what they read |
    | `options` | What a request may hold in `cotgate.{name}`, if its policy has the stage |
    | `labels`, `facts`, `codes` | They describe the stage's findings, as in a `CheckSpec` |

    Four optional functions extend it:

    - `preview(stage, flow, request)` is async, and answers `POST /cotgate/{name}/preview`.
    - `outcome(facts, truth)` answers `POST /cotgate/{name}/outcomes`. It gets a finding's facts and
      the truth that was supplied, and returns the truth to store and the rest of the response.
    - `screen(stage)` returns the stage's `Screen`: its rules for requests, side calls and records.
    - `join(outer, inner)` gets two built stages that one request would pass. It returns one that
      runs for both, in the outer one's place.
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
