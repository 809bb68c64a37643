"""Keeping what a policy redacts out of records, findings and spans, in whatever form.

A check cuts a value up, plants mistakes in it and has a model write it again. No pattern finds
all that comes of that, so evidence about such an exchange keeps only what is known to be safe.
"""

import re
from collections.abc import Collection, Iterable
from typing import Any

import msgspec

from cotgate.core.exchange import Exchange
from cotgate.core.finding import Fact, Finding
from cotgate.core.request import Request
from cotgate.core.screening import Screens
from cotgate.text.jsontext import Json, dumps, loads

REDACTED = "redacted"
_MESSAGE = "The policy redacts text in this exchange, so evidence that could repeat it is left out."
_DIGIT, _SPACE = re.compile(r"\d"), re.compile(r"\s")
# Counts and rates are below this, and an amount with a mistake planted in it mostly is not.
_LARGE = 1000


def joined_screens(several: Iterable[Screens]) -> Screens:
    """For text that is written outside an exchange: all that any of these policies masks."""
    return Screens(each for screens in several for each in screens if not each.shadow)


def masking(exchange: Exchange) -> Screens:
    """The exchange's screens, whose `scrub` also masks other spellings of what matched in it."""
    screens = exchange.learned or exchange.screens
    if not screens:
        return screens
    asked = [] if exchange.attempts else [dict(exchange.request.body)]
    return screens.learn([*asked, *_seen_by_model(exchange)])


def model_saw_redacted(exchange: Exchange, screens: Screens) -> bool:
    """Whether the model read or wrote anything that `screens`, from `masking`, would mask."""
    if exchange.masked:
        return True
    if screens is exchange.screens:
        return False
    seen = _seen_by_model(exchange)
    return bool(screens.scrub(seen) != seen)


def redacted_finding(
    finding: Finding, exchange: Exchange, facts: Iterable[Fact], codes: Collection[str]
) -> Finding:
    """A copy whose evidence may be stored and shown."""
    if not (exchange.screens and finding.detail):
        return msgspec.structs.replace(finding)
    known, detail = masking(exchange), loads(dumps(finding.detail))
    screens = known.learn(detail)
    kept = {fact.key: finding.detail[fact.key] for fact in facts if fact.key in detail}
    rest = {name: value for name, value in detail.items() if name not in kept}
    if screens is exchange.screens and not exchange.masked:
        return msgspec.structs.replace(finding)
    if screens.scrub(rest) == rest and not model_saw_redacted(exchange, known):
        return msgspec.structs.replace(finding)
    evidence = _Evidence(exchange, screens, codes)
    message = evidence.quoted(str(rest.get("message", ""))) or _MESSAGE
    safe = evidence.safe(rest) | kept | {"message": message, REDACTED: True}
    return msgspec.structs.replace(finding, detail=safe)


def _seen_by_model(exchange: Exchange) -> list[Json]:
    requests = {id(attempt.request): attempt.request for attempt in exchange.attempts}
    replies = (loads(dumps(attempt.whole_reply)) for attempt in exchange.attempts)
    return [*(dict(request.body) for request in requests.values()), *replies]


class _Evidence:
    """Keeps codes, small numbers and quotations of the masked record, in their structure."""

    def __init__(self, exchange: Exchange, screens: Screens, codes: Collection[str]) -> None:
        self._screens = screens
        self._codes = codes
        self._marker = next((s.screen.replacement for s in screens if not s.shadow), "")
        replies = (attempt.whole_reply for attempt in exchange.attempts)
        said = [text for r in replies for c in r.choices for text in (c.reasoning, c.text)]
        asked = Request(screens.scrub(dict(exchange.request.body))).messages
        self._record: list[str] = [*screens.scrub(said), *(message.text for message in asked)]

    def quoted(self, text: str) -> str | None:
        """A single word may be a redacted choice, which the question lists among the others."""
        masked: str = self._screens.scrub(text)
        phrase = masked.strip()
        found = _SPACE.search(phrase) and any(phrase in whole for whole in self._record)
        return masked if found else None

    def safe(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {
                name: self._screens.scrub(inner) if name in self._codes else self.safe(inner)
                for name, inner in value.items()
                if not _DIGIT.search(name) and self._screens.scrub(name) == name
            }
        if isinstance(value, list):
            items = (self.quoted(i) if isinstance(i, str) else self.safe(i) for i in value)
            return [item for item in items if item is not None]
        if isinstance(value, str):
            return value and (self.quoted(value) or self._marker)
        if value is None or isinstance(value, bool):
            return value
        small = abs(value) < _LARGE and self._screens.scrub(str(value)) == str(value)
        return value if small else None
