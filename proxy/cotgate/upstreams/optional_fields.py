"""Fields that the gateway adds to a request, and finding out which of them a model refuses.

They are tried on a greeting, never on the request that failed: one client's odd request must not
change what the others send. An error's wording is never read, since servers share none.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from cotgate.config.profiles import ADAPTIVE_THINKING, EFFORT_SWITCH, THINKING_SWITCH, Profile
from cotgate.core.request import Protocol, Request
from cotgate.text.jsontext import Json

Options = dict[str, Json]
"""Groups of fields, by name. Of groups that share a field, the first that is taken is sent."""

_log = logging.getLogger(__name__)
_USAGE = "stream_options"
# Any other value is the client's mistake, and it should get the server's own error.
_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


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
    for name, fields in _ways_to_ask(effort, profile, protocol, request.model).items():
        # A field that the request has of its own comes first.
        if not any(field in body for field in fields if field != "reasoning_effort"):
            options[f"{name} for the effort {effort}"] = fields
    return request.without("user", "reasoning_effort"), options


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
        self._taken: dict[str, bool] = {}
        self._trying = asyncio.Lock()

    def choose(self, options: Options) -> tuple[list[str], Json]:
        """The names of the options to send, and all their fields."""
        names, fields = list[str](), Json()
        for name, option in options.items():
            if self._taken.get(name, True) and fields.keys().isdisjoint(option):
                names.append(name)
                fields |= option
        return names, fields

    def note_taken(self, names: list[str]) -> None:
        for name in names:
            self._taken[name] = True

    async def try_out(
        self, options: Options, takes: Callable[[Json], Awaitable[bool]], model: str
    ) -> None:
        """`takes` adds fields to a greeting, and says if it was answered. `model` is for logs."""
        async with self._trying:
            if all(name in self._taken for name in self.choose(options)[0]):
                return
            if not await takes({}):
                return  # It refuses something else, perhaps only for now.
            fields: Json = {}
            for name, option in options.items():
                if not fields.keys().isdisjoint(option):
                    continue
                if name not in self._taken:
                    self._taken[name] = await takes(fields | option)
                    if not self._taken[name]:
                        _log.warning("%s refuses %s, so requests go without it.", model, name)
                fields |= option if self._taken[name] else {}
