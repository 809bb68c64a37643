"""A stage's facts, which are stored even where text is not, and the truths supplied for them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import sqlalchemy as sa

from cotgate.core.exchange import earliest_id
from cotgate.store.schema import exchanges, findings, marks, outcomes
from cotgate.text.jsontext import Json

_WITH_FINDINGS = exchanges.join(findings, findings.c.exchange_id == exchanges.c.id)


class Outcome(NamedTuple):
    """What a stage found in one exchange, beside the truth that a client supplied later.

    `model` is the model that the request named. `facts` are the declared facts of the stage's
    finding. `truth` is the JSON value recorded for it through `POST /cotgate/NAME/outcomes`.
    """

    exchange_id: str
    model: str
    facts: Json
    truth: Any


def facts_marked(connection: sa.Connection, mark: str, stage: str, most: int) -> list[Json]:
    """Of the newest exchanges that have `mark`."""
    query = sa.select(findings.c.facts).join(marks, marks.c.exchange_id == findings.c.exchange_id)
    query = query.where(marks.c.mark == mark, findings.c.check == stage)
    query = query.order_by(marks.c.exchange_id.desc(), findings.c.slot)
    return list(connection.scalars(query.limit(most)))


def facts_of(
    connection: sa.Connection, exchange_id: str, stage: str, owner: str | None
) -> Json | None:
    """With an `owner`, only if that key made the exchange."""
    query = sa.select(findings.c.facts).select_from(_WITH_FINDINGS)
    query = query.where(exchanges.c.id == exchange_id, findings.c.check == stage)
    query = query if owner is None else query.where(exchanges.c.key == owner)
    facts: Json | None = connection.scalar(query.order_by(findings.c.slot).limit(1))
    return facts


def with_outcome(connection: sa.Connection, stage: str, since: float) -> Iterator[Outcome]:
    """Newest exchange first."""
    joined = _WITH_FINDINGS.join(outcomes, outcomes.c.exchange_id == exchanges.c.id)
    query = sa.select(exchanges.c.id, exchanges.c.model, findings.c.facts, outcomes.c.truth)
    query = query.select_from(joined).where(findings.c.check == stage, outcomes.c.stage == stage)
    query = query.where(outcomes.c.exchange_id >= earliest_id(since))
    query = query.order_by(outcomes.c.exchange_id.desc(), findings.c.slot)
    with connection.execute(query.execution_options(yield_per=1000)) as rows:
        yield from (Outcome(*row) for row in rows)
