"""The review queue, and reviewed cases as a file for `cotgate audit`."""

import msgspec
import sqlalchemy as sa

from cotgate.core.screening import Screens
from cotgate.errors import GatewayError
from cotgate.llm.turns import request_before_turn
from cotgate.policy.registry import Registry
from cotgate.server.console.exchanges import question_of
from cotgate.store import reviews
from cotgate.store.rows import checked_choice, restore_exchange, was_withheld
from cotgate.store.schema import findings
from cotgate.text.jsontext import Json, dumps

_PAGE = 20
_LONGEST_NOTE = 2000


def queue(connection: sa.Connection, registry: Registry, after: str, *, withheld: bool) -> Json:
    flagged = [
        (view.check, label)
        for view in registry.views.values()
        for label, meaning in view.labels.items()
        if meaning.tone == "bad"
    ]
    rows = reviews.waiting(connection, flagged, after, _PAGE + 1)
    items = []
    for row in rows[:_PAGE]:
        choice = checked_choice(exchange, row) if (exchange := restore_exchange(row)) else None
        closed = not withheld and was_withheld(row, row)
        shown = {"question": question_of(row), "reply": None if closed else choice}
        items.append(dict(row) | shown | {"closed": closed})
    more = "{exchange_id} {slot}".format(**rows[_PAGE - 1]) if len(rows) > _PAGE else None
    return {"flagged": items, "after": more, "marked": reviews.totals(connection)}


def mark(
    connection: sa.Connection,
    registry: Registry,
    exchange_id: str,
    form: dict[str, str],
    screens: Screens,
) -> None:
    """`verdict` is right, wrong or undo. A wrong one comes with the right `label`."""
    slot, verdict = form.get("slot", ""), form.get("verdict")
    query = sa.select(findings.c.check, findings.c.label).filter_by(
        exchange_id=exchange_id, slot=slot
    )
    check, given = connection.execute(query).first() or (None, None)
    if given is None:
        raise GatewayError(
            404, "not_found", "There is no such verdict. Its record may have expired."
        )
    label = {"right": given, "undo": None}.get(verdict or "", form.get("label", ""))
    others = set(getattr(registry.specs.get(check or ""), "labels", ())) - {given}
    if verdict not in ("right", "undo") and label not in others:
        raise GatewayError(400, "invalid_request", "Choose what the verdict should have been.")
    # Cut last, since half a value would match no rule.
    note = form.get("note", "").replace("\0", "")
    note = screens.learn(note).scrub(note)[:_LONGEST_NOTE]
    reviews.set_review(connection, exchange_id, slot, label, note)


def audit_file(connection: sa.Connection, check: str, label: str, *, withheld: bool) -> bytes:
    """Each row has the request as the model got it, and the model's own reply."""
    lines = []
    for row in reviews.cases(connection, check, label):
        if not withheld and was_withheld(row, row):
            continue
        if (exchange := restore_exchange(row)) and (choice := checked_choice(exchange, row)):
            attempt = exchange.delivered_attempt if row["attempt"] is None else row["attempt"]
            request = request_before_turn(exchange.attempts[attempt])
            case = {"id": exchange.id, "messages": request.pop("messages", []), "request": request}
            case |= {"reasoning": choice.reasoning, "answer": choice.text}
            case |= {"tool_calls": msgspec.to_builtins(choice.tool_calls)}
            review = {
                "check": check,
                "verdict": row["verdict"],
                "right_label": label,
                "note": row["note"],
            }
            lines.append(dumps(case | {"review": review}) + b"\n")
    return b"".join(lines)
