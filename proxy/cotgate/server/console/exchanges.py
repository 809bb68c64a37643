"""What the console shows of exchanges."""

import itertools

import sqlalchemy as sa

from cotgate.core.request import Request
from cotgate.policy.registry import Registry
from cotgate.store import reviews
from cotgate.store.api_queries import get_exchange
from cotgate.store.console_search import Search, search
from cotgate.store.outcomes import with_outcome
from cotgate.store.rows import Row
from cotgate.store.schema import exchanges, findings, outcomes
from cotgate.text.jsontext import Json

_LATEST_OUTCOMES = 1000


def listing(
    connection: sa.Connection, wanted: Search, owner: str | None, *, withheld: bool
) -> Json:
    found = search(connection, wanted, owner, withheld=withheld)
    rows = [
        dict(row) | {"question": question_of(row), "findings": found.findings[row["id"]]}
        for row in found.rows
    ]
    after = found.after
    reached = connection.scalar(sa.select(exchanges.c.created).where(exchanges.c.id == after))
    return {"rows": rows, "after": after, "reached": reached}


def question_of(row: Row) -> str | None:
    """The last thing that the user said; None if no text was stored."""
    if row["text"] is None:
        return None
    messages = Request(row["text"]["request"]).messages
    return next((message.text for message in reversed(messages) if message.role == "user"), "")


def one_exchange(
    connection: sa.Connection,
    registry: Registry,
    exchange_id: str,
    owner: str | None,
    *,
    withheld: bool = False,
) -> Json | None:
    if (record := get_exchange(connection, exchange_id, owner, withheld=withheld)) is None:
        return None
    theirs = sa.select(findings.c.slot).where(findings.c.exchange_id == exchange_id)
    slots = connection.scalars(theirs.order_by(findings.c.slot))
    marks = reviews.reviews_of(connection, exchange_id) if owner is None else {}
    # A check that was started between the two reads has a slot, and no finding yet.
    for finding, slot in zip(record["findings"], slots, strict=False):
        finding |= {"slot": slot, "review": marks.get(slot), "extra": {}}
        if owner is None and (summarise := registry.views[finding["check"]].summarise):
            truths = sa.select(outcomes.c.truth).filter_by(
                exchange_id=exchange_id, stage=finding["check"]
            )
            latest = itertools.islice(
                with_outcome(connection, finding["check"], 0), _LATEST_OUTCOMES
            )
            own = [outcome for outcome in latest if outcome.model == record["model"]]
            finding["extra"] = {
                "truth": connection.scalar(truths),
                "summary": summarise(own, finding["detail"]),
            }
    return record | {"messages": Request(record["request"] or {}).messages}
