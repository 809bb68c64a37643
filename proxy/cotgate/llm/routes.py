"""Sending a probe the way that a router such as OpenRouter sent the request that is checked.

Another provider may run the model with another template, or at another precision. The fields are
those of openrouter.ai/docs/guides/routing/model-fallbacks and of ProviderPreferences in its SDK.
"""

from typing import NamedTuple

from cotgate.core.exchange import Attempt
from cotgate.core.request import Request
from cotgate.text.jsontext import object_at


class Route(NamedTuple):
    """`model` is the one that replied, if the request left the router a choice."""

    provider: str
    model: str | None

    def pinned(self, request: Request) -> Request:
        preferences = object_at(dict(request.body), "provider")
        only = {"order": [self.provider], "allow_fallbacks": False}
        return request.without("models", "route").replace(provider=preferences | only)


def route_of(attempt: Attempt) -> Route | None:
    if not attempt.served_by:
        return None
    asked, replied = attempt.request, attempt.response_model
    others = asked.body.get("models")
    others = others if isinstance(others, list) else []
    if not (others or asked.model.startswith("openrouter/")):
        return Route(attempt.served_by, None)
    # A variant such as ":free" is served and priced apart, and a reply may leave it unnamed.
    named = (name for name in map(str, [asked.model, *others]) if name.split(":")[0] == replied)
    return Route(attempt.served_by, next(named, replied))
