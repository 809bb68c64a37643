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
    """A stage's side calls and its finding, from `Services.begin`.

    Call models with `client`, and set `finding` once there is one. However the exchange ends,
    `finding` is then recorded with the cost of those calls. Until it is set, it says that the stage
    was interrupted.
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
        """Start a `Work`. `stage` is the stage's own name, and `model` its side calls' default."""

    def require_room(self, characters: int) -> None:
        """Raises 413 if a stage may not hold this much text (`limits.held_text`)."""

    def digest(self, topic: object) -> str:
        """A key for `topic`, any JSON value, that no other credential or end user shares."""

    def mark(self, topic: object) -> None:
        """Let `recall` find this exchange by `topic`, any JSON value. Only a digest is stored."""

    def scrub(self, value: Json) -> Json:
        """`value` with everything masked that the policy's rules match."""

    async def keep(self, topic: object, value: Json) -> None:
        """Keep JSON under `topic`, for `kept` to find in a later request.

        If the store may not hold it as it is, it stays only in this process's memory.
        """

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
    """What a stage knows about its request. All the stages of a request share one.

    | Field | Meaning |
    |---|---|
    | `exchange` | The `Exchange` so far. Leave JSON for the checks in its `notes` |
    | `services` | Side calls, findings and earlier exchanges: see `Services` |
    | `options` | The request's `cotgate` field. Read the stage's part with `parse_options` |
    | `results` | The reply's `cotgate` field. Set `results[name]` before yielding `Finish` |
    | `conceals` | Set it if the stage hides text, to keep logprobs and other copies back too |
    | `checked` | Set it to have the exchange's text stored as that of a checked reply |
    | `shadow` | True while the stage is tried on a copy, and its output goes to no one |
    | `http` | `request_headers` for the upstream, and whether the client is `streaming` |
    | `separation` | Set its `strict` before `call_next`, and no reasoning arrives as `Text` |

    `decide(name, action, **facts)` records what the stage did.
    """

    services: Services = field(init=False, repr=False, compare=False)
