"""A kit for testing plugins: a scripted upstream, a gateway in the test's own loop, and splits."""

from cotgate.testing.bodies import DONE, chunk, completion
from cotgate.testing.gateway import Answered, RunningGateway, running_gateway
from cotgate.testing.splits import every_split, random_split
from cotgate.testing.upstream import Received, Script, ScriptedUpstream

__all__ = [
    "DONE",
    "Answered",
    "Received",
    "RunningGateway",
    "Script",
    "ScriptedUpstream",
    "chunk",
    "completion",
    "every_split",
    "random_split",
    "running_gateway",
]
