"""Fields that the gateway adds to a request, and finding out which of them a model refuses.

They are tried on a greeting and with values of the gateway's own, since one client's odd request
must not change what the others send. An error's wording is never read, since servers share none.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from cotgate.config.profiles import (
    ADAPTIVE_THINKING,
    EFFORT_SWITCH,
    ROUTER_SWITCH,
    TEMPLATE_SWITCH,
    THINKING_SWITCH,
    Profile,
)
from cotgate.core.request import Protocol, Request
from cotgate.text.jsontext import Json

# Each protocol answers a field that it does not take with one of these.
REFUSAL_STATUSES = (400, 422)
GREETING = [{"role": "user", "content": "Reply with the word OK alone."}]

Options = dict[str, Json]
"""Groups of fields, by name. Of groups that share a field, the first that is taken is sent."""

_log = logging.getLogger(__name__)
_USAGE = "stream_options"
# Any other value is the client's mistake, and it should get the server's own error.
_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
# Many servers know only low, medium and high.
_NEAREST_EFFORT = {"minimal": "low", "xhigh": "high", "max": "high"}
_TRIAL_VALUES: Json = {_USAGE: {"include_usage": True}, "user": "cotgate"}
# A server may be upgraded, and a fault may have outlasted the trials.
_REFUSAL_SECONDS = 3600


def usage_option(request: Request) -> Options:
    """A chat stream reports its usage only if it is asked to."""
    given = request.body.get(_USAGE) or {}
    if not request.stream or type(given) is not dict or given.get("include_usage"):
        return {}
    return {_USAGE: {_USAGE: given | {"include_usage": True}}}


def translation_options(
    request: Request, profile: Profile, protocol: Protocol
) -> tuple[Request, Options]:
    """A translated request without the fields that it can do without, and those fields."""
    body, options = request.body, Options()
    if body.get("user") and "user" not in profile.refused_fields:
        options["user"] = {"user": body["user"]}
    effort = body.get("reasoning_effort")
    if effort not in _EFFORTS or (protocol == "messages" and "thinking" in body):
        return request.without("user"), options
    turns_off = effort == "minimal" and protocol == "messages"
    for each in (effort, effort if turns_off else _NEAREST_EFFORT.get(effort, effort)):
        for name, fields in _ways_to_ask(each, profile, protocol, request.model).items():
            # A field that the request has of its own comes first.
            if not any(field in body for field in fields if field != "reasoning_effort"):
                options[f"{name} for the effort {each}"] = fields
    return request.without("user", "reasoning_effort"), options


def states_effort(sent: Json, effort: object) -> bool:
    """Whether a request asks for this effort, by its name or by a switch."""
    if "reasoning_effort" in sent:
        return bool(sent["reasoning_effort"] == effort)
    switches = (TEMPLATE_SWITCH, THINKING_SWITCH, ROUTER_SWITCH)
    return effort in ("none", "minimal") and any(s.items() <= sent.items() for s in switches)


def _ways_to_ask(effort: str, profile: Profile, protocol: Protocol, model: str) -> Options:
    plain = {"reasoning_effort": effort}
    if effort in ("none", "minimal") and protocol == "messages":
        return {"thinking": THINKING_SWITCH}
    if effort == "none" and protocol == "chat" and profile.thinking_off:
        # A server may ignore either in silence, so a profile that lists both gets both.
        first, *others = profile.thinking_off
        return {next(iter(s)): s for s in [first, *(s for s in others if s == EFFORT_SWITCH)]}
    if protocol == "messages":
        ways = [("a thinking budget", plain), ("adaptive thinking", plain | ADAPTIVE_THINKING)]
        return dict(ways[::-1] if profile.rules_for(model).adaptive_thinking else ways)
    if protocol == "responses" and effort != "none":
        return {"a reasoning summary": plain, "reasoning": plain | {"reasoning_summary": False}}
    return {"reasoning_effort": plain}


class TakenOptions:
    """Whether one model takes each option that has been sent to it."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._refused_until: dict[str, float] = {}
        self._trying = asyncio.Lock()

    def choose(self, options: Options) -> tuple[list[str], Json]:
        """The names of the options to send, and all their fields."""
        names, fields = list[str](), Json()
        for name, option in options.items():
            if not self._refuses(name) and fields.keys().isdisjoint(option):
                names.append(name)
                fields |= option
        return names, fields

    def note_taken(self, names: list[str]) -> None:
        self._taken.update(names)

    async def try_out(
        self, options: Options, takes: Callable[[Json], Awaitable[bool]], model: str
    ) -> None:
        """`takes` adds fields to a greeting, and says if it was answered. `model` is for logs."""
        async with self._trying:
            if self._taken.issuperset(self.choose(options)[0]):
                return
            if not await takes({}):
                return  # It refuses something else, perhaps only for now.
            fields: Json = {}
            for name, option in options.items():
                if self._refuses(name) or not fields.keys().isdisjoint(option):
                    continue
                trial = fields | {field: _TRIAL_VALUES.get(field, v) for field, v in option.items()}
                if name not in self._taken and not await takes(trial):
                    # One refusal may be a passing fault of the server's.
                    if not await takes(fields):
                        return
                    if not await takes(trial):
                        self._refused_until[name] = time.monotonic() + _REFUSAL_SECONDS
                        _log.warning("%s refuses %s, so requests go without it.", model, name)
                        continue
                self._taken.add(name)
                fields = trial

    def _refuses(self, name: str) -> bool:
        return name in self._refused_until and time.monotonic() < self._refused_until[name]
