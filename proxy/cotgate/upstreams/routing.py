"""From the model name a client sends to the server that answers."""

from typing import NamedTuple

import aiohttp

from cotgate.config.schema import Config
from cotgate.pipeline.events import ReasoningMode
from cotgate.upstreams.http import Upstream


class Target(NamedTuple):
    """`name` is the model's name at the upstream."""

    upstream: Upstream
    name: str
    reasoning: ReasoningMode = "auto"


class Router:
    def __init__(self, config: Config, session: aiohttp.ClientSession) -> None:
        upstreams = {name: Upstream(name, c, session) for name, c in config.upstreams.items()}
        self._first = next(iter(upstreams.values()))
        self._targets = {
            alias: Target(
                upstreams[model.upstream or self._first.name], model.name or alias, model.reasoning
            )
            for alias, model in config.models.items()
        }

    def resolve(self, model: str) -> Target:
        return self._targets.get(model) or Target(self._first, model)
