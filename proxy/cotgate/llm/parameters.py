"""Parameters that side calls add and that some servers refuse, and calls made without them.

An error's wording is never read: servers share none, and many name no field.
"""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from cotgate.access.estimates import LIMIT_FIELDS
from cotgate.core.reply import Choice, Reply
from cotgate.core.request import Request
from cotgate.protocols.responses.write_request import LEAST_OUTPUT_TOKENS
from cotgate.text.jsontext import Json
from cotgate.upstreams.optional_fields import GREETING

# Fields that change the chat template, and so what a server can do.
TEMPLATE_FIELDS = ("chat_template_kwargs", "reasoning_effort", "thinking")
_OPTIONAL = ("temperature", "top_p", "stop")


def trial_for(body: Json) -> Json:
    """The least request under which the server should take the same parameters as under `body`.

    Some take a temperature only while the model is not thinking.
    """
    kept = ("model", *TEMPLATE_FIELDS, "reasoning")
    return {name: body[name] for name in kept if name in body} | {"messages": GREETING}


@dataclass
class Parameters:
    """Whether one model takes each parameter that has been tried on it."""

    _taken: dict[tuple[str, str], bool] = field(default_factory=dict)

    def adapted(self, body: Json) -> Json:
        """`body` without what is known to be refused. A limit keeps any name that may work."""
        refused = [name for name, value in _held(body).items() if self._refuses(name, value)]
        kept = {name: value for name, value in body.items() if name not in refused}
        lost = [body[name] for name in LIMIT_FIELDS if name in refused]
        names = [name for name in LIMIT_FIELDS if not self._refuses(name, LEAST_OUTPUT_TOKENS)]
        return {names[0]: lost[0]} | kept if lost and names else kept

    def has_untried(self, body: Json) -> bool:
        held = _held(self.adapted(body))
        return any(_key(name, value) not in self._taken for name, value in held.items())

    async def try_out(self, body: Json, takes: Callable[[Json], Awaitable[bool]]) -> None:
        """Try the parameters of `body`. `takes` adds some to a trial, and says if it passed."""
        held, results = _held(self.adapted(body)), dict[str, bool]()

        async def passes(fields: Json) -> bool:
            if (tried := repr(sorted(fields.items()))) not in results:
                results[tried] = await takes(fields)
            return results[tried]

        if await passes(held):
            self._taken |= {_key(name, value): True for name, value in held.items()}
            return
        # The limit is settled first, so that the other trials are cheap.
        found: dict[tuple[str, str], bool] = {}
        working: Json = {}
        for name in sorted(LIMIT_FIELDS, key=lambda name: name not in held):
            found[_key(name, LEAST_OUTPUT_TOKENS)] = await passes({name: LEAST_OUTPUT_TOKENS})
            if found[_key(name, LEAST_OUTPUT_TOKENS)]:
                working = {name: LEAST_OUTPUT_TOKENS}
                break
        if not working and not await passes({}):
            return  # It refuses something else, perhaps only for now, so nothing is concluded.
        for name, value in held.items():
            if (key := _key(name, value)) not in found:
                found[key] = await passes(working | {name: value})
                working |= {name: value} if found[key] else {}
        # The refusals may have been a passing fault of the server's.
        if False in found.values() and await takes(held):
            found = {_key(name, value): True for name, value in held.items()}
        self._taken |= found

    def _refuses(self, name: str, value: object) -> bool:
        return self._taken.get(_key(name, value)) is False


def cut_at_stop(reply: Reply, body: Json) -> Reply:
    """The reply as it would have been, had the server taken the `stop` of `body`."""
    last = Request(body).messages[-1:]
    begun = last[0].text.strip() if last and last[0].role == "assistant" else ""

    def cut(choice: Choice) -> Choice:
        text = choice.text
        # A server that repeats the prefill would not have stopped inside it.
        start = text.index(begun) + len(begun) if begun and text.lstrip().startswith(begun) else 0
        places = [at for stop in _stops(body["stop"]) if (at := text.find(stop, start)) >= 0]
        if not places:
            return choice
        return msgspec.structs.replace(choice, text=text[: min(places)], finish_reason="stop")

    return msgspec.structs.replace(reply, choices=[cut(choice) for choice in reply.choices])


def _held(body: Mapping[str, Any]) -> Json:
    """The parameters in `body`, each with a value that stands for all of its kind."""
    given = [name for name in (*LIMIT_FIELDS, *_OPTIONAL) if body.get(name) is not None]
    return {name: _stand_in(name, body[name]) for name in given}


def _stand_in(name: str, value: object) -> object:
    """Some servers refuse only a temperature of 0, or only a stop that is all white space."""
    if name in LIMIT_FIELDS:
        return LEAST_OUTPUT_TOKENS
    if name == "stop":
        return ["\n"] if any(stop.isspace() for stop in _stops(value)) else ["END"]
    return 0.5 if value else 0


def _stops(given: object) -> list[str]:
    stops = given if isinstance(given, list) else [given]
    return [stop for stop in stops if isinstance(stop, str) and stop]


def _key(name: str, value: object) -> tuple[str, str]:
    return name, repr(value)
