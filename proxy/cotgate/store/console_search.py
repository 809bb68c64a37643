"""Finding exchanges for the console, within a bound on time whatever the store's size."""

import time
from typing import Any, NamedTuple

import sqlalchemy as sa

from cotgate.config.base import Settings
from cotgate.core.request import Request
from cotgate.store.rows import Row, was_hidden
from cotgate.store.schema import exchanges, findings
from cotgate.text.jsontext import dumps

PAGE = 40
_SECONDS = 0.4
_STRETCH = 10_000


class Search(Settings):
    """Newest first, starting below the id `after`. `outcome` is a finding's `CHECK:LABEL`."""

    text: str = ""
    model: str = ""
    policy: str = ""
    key: str = ""
    outcome: str = ""
    ending: str = ""
    after: str = ""


class Found(NamedTuple):
    """`after` is where to go on, or None if the oldest record was reached."""

    rows: list[Row]
    findings: dict[str, list[Row]]
    after: str | None


def search(
    connection: sa.Connection, wanted: Search, owner: str | None, *, withheld: bool = False
) -> Found:
    """An index for each filter would slow every write, so it reads stretches until time is up."""
    query = exchanges.select().where(*_conditions(wanted, owner, connection.dialect.name))
    query = query.order_by(exchanges.c.id.desc()).execution_options(yield_per=PAGE + 1)
    deadline, rows = time.monotonic() + _SECONDS, list[Row]()
    upper: str | None = wanted.after or "~"
    while upper and len(rows) <= PAGE and time.monotonic() < deadline:
        older = sa.select(exchanges.c.id).where(exchanges.c.id < upper)
        lower = connection.scalar(older.order_by(exchanges.c.id.desc()).offset(_STRETCH).limit(1))
        stretch, upper = query.where(*_within(wanted, lower or "", upper)), lower
        with connection.execute(stretch) as candidates:
            for row in candidates.mappings():
                rows += [row] * _holds(row, wanted.text.strip(), owner, withheld)
                if len(rows) > PAGE or time.monotonic() > deadline:
                    upper = row["id"]
                    break
    theirs: dict[str, list[Row]] = {row["id"]: [] for row in rows[:PAGE]}
    columns = (findings.c[name] for name in ("exchange_id", "check", "status", "label"))
    listed = sa.select(*columns).where(findings.c.exchange_id.in_(theirs)).order_by(findings.c.slot)
    for finding in connection.execute(listed).mappings():
        theirs[finding["exchange_id"]].append(finding)
    return Found(rows[:PAGE], theirs, rows[PAGE - 1]["id"] if len(rows) > PAGE else upper)


def _holds(row: Row, text: str, owner: str | None, withheld: bool) -> bool:
    """The store's own search also matches the names and settings around what was said."""
    if not text or text in (row["traceparent"] or ""):
        return True
    stored = row["text"]
    attempts = [] if owner or (was_hidden(row) and not withheld) else stored["attempts"]
    replies = [stored["reply"], *(a["reply"] for a in attempts if withheld or not a["withheld"])]
    said = [message.text for message in Request(stored["request"]).messages]
    for choice in (choice for reply in replies for choice in reply.get("choices", ())):
        said += [choice["text"], choice.get("reasoning", "")]
        said += [f"{call['name']} {call['arguments']}" for call in choice.get("tool_calls", ())]
    return any(text.lower() in each.lower() for each in said)


def _within(wanted: Search, lower: str, upper: str) -> list[Any]:
    if not wanted.outcome:
        return [exchanges.c.id >= lower, exchanges.c.id < upper]
    check, _, label = wanted.outcome.partition(":")
    having = sa.select(findings.c.exchange_id).where(findings.c.check == check)
    having = having.where(findings.c.exchange_id >= lower, findings.c.exchange_id < upper)
    return [exchanges.c.id.in_(having.where(findings.c.label == label) if label else having)]


def _conditions(wanted: Search, owner: str | None, dialect: str) -> list[Any]:
    equal = {"model": wanted.model, "policy": wanted.policy, "key": owner or wanted.key}
    conditions: list[Any] = [exchanges.c[name] == value for name, value in equal.items() if value]
    if wanted.ending:
        failed = exchanges.c.error.is_not(None)
        conditions.append(failed if wanted.ending == "failed" else ~failed)
    if text := wanted.text.strip():
        stored, escaped = sa.cast(exchanges.c.text, sa.Text), dumps(text).decode()[1:-1]
        # SQLite's LIKE ignores case by itself, and faster than by lowering each record.
        contains = stored.contains if dialect == "sqlite" else stored.icontains
        # A key must not learn, from where a page ends, of text that was not delivered to it.
        holding = exchanges.c.text.is_not(None) if owner else contains(escaped, autoescape=True)
        traced = exchanges.c.traceparent.startswith(f"00-{text}-", autoescape=True)
        conditions.append(sa.or_(traced, holding))
    return conditions
