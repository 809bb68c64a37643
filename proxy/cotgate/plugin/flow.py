"""What a stage is handed: its request's state, and what it may ask of the gateway."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from cotgate.core.finding import Finding
from cotgate.core.flow import FlowState
from cotgate.llm.side_calls import SideClient
from cotgate.store.plugin_queries import Record
from cotgate.text.jsontext import Json


@dataclass
class Work:
    """Something that a stage does beside passing events on.

    However the exchange ends, `finding` is then recorded, with the calls that `client` made.
    """

    stage: str
    client: SideClient
    finding: Finding


class Services(Protocol):
    """Side calls, findings and earlier exchanges, for the stages of one request.

    Earlier exchanges are found only under their own credential and end user. While the store is
    down, a topic finds nothing, as if it had expired, and the request goes on.
    """

    def begin(self, stage: str, model: str) -> Work:
        """`stage` is the stage's own name, and `model` the default for its side calls."""

    def require_room(self, characters: int) -> None:
        """Raises 413 if a stage may not hold this much text (`limits.held_text`)."""

    def digest(self, topic: object) -> str:
        """A key for `topic`, any JSON value, that no other credential or end user shares."""

    def mark(self, topic: object) -> None:
        """Let `recall` find this exchange by `topic`, any JSON value. Only a digest is stored."""

    def scrub(self, value: Json) -> Json:
        """With all masked that the policy's rules match."""

    async def keep(self, topic: object, value: Json) -> None:
        """Keep text for a later turn. It stays in memory if the store may not hold it as is."""

    async def kept(self, topics: Sequence[object]) -> list[Json | None]:
        """The latest value for each topic, unless its record has been deleted."""

    async def recall(self, topic: object) -> list[Record]:
        """The latest few exchanges that were marked with `topic`, newest first."""

    async def recall_facts(self, topic: object, stage: str) -> Json | None:
        """The facts of the stage's finding in the latest such exchange. It needs no stored text.

        If the request names no end user, several such exchanges may be several people's, and none
        is taken.
        """

    async def record(self, exchange_id: str) -> Record:
        """An earlier exchange of the caller's. Raises the 4xx that says why there is none."""


@dataclass(slots=True)
class Flow(FlowState):
    """What a stage knows about its request. `services` is what it may ask of the gateway."""

    services: Services = field(init=False, repr=False, compare=False)
