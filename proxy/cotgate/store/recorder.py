"""Writing records in batches, off the event loop. Nothing here can fail a reply."""

import asyncio
import contextlib
import functools
import itertools
import logging
import operator
import time
import uuid
from collections import Counter
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from cotgate.access.accounts import Amount
from cotgate.checks.finding import Finding, Occasion
from cotgate.config.schema import Config
from cotgate.pipeline.exchange import Exchange
from cotgate.pipeline.terms import Terms
from cotgate.store import leases, rows
from cotgate.store.deletion import prune
from cotgate.store.schema import exchanges, findings, learning, marks, outcomes, policies, spending
from cotgate.text.jsontext import Json, dumps
from cotgate.text.storable import storable
from cotgate.text.tokens import Tokens

log = logging.getLogger("cotgate")
Result = TypeVar("Result")

FLUSH_SECONDS = 0.25
_PRUNE_SECONDS = 60
_LOG_SECONDS = 10
_MAX_WAITING_BYTES = 128 * 1024 * 1024
_ROW_BYTES = 1024
_EVIDENCE_BYTES_PER_TOKEN = 4

_UNSAMPLED = Occasion()

_NO_TERMS = Terms()

_SAVE_FINDING = sqlite.insert(findings).on_conflict_do_nothing()
# The occasion stays as first written: a process that resumes a check does not know it.
_SAMPLING = {*Occasion._fields, "exchange_id", "slot"} - {"action"}
# Only a pending finding is replaced. So a check that two processes ran still ends with one, and
# one whose record was deleted meanwhile leaves nothing behind.
_END_FINDING = findings.update().where(
    findings.c.exchange_id == sa.bindparam("of_exchange"),
    findings.c.slot == sa.bindparam("in_slot"),
    findings.c.status == "pending",
)
_SAVE_EXCHANGE = sqlite.insert(exchanges).on_conflict_do_nothing()
_insert_outcome = sqlite.insert(outcomes)
_SAVE_OUTCOME = _insert_outcome.on_conflict_do_update(
    index_elements=list(outcomes.primary_key), set_={"truth": _insert_outcome.excluded.truth}
)
_SAVE_LEARNING = learning.insert()
_SAVE_MARK = sqlite.insert(marks).on_conflict_do_nothing()
_SAVE_POLICY = sqlite.insert(policies).on_conflict_do_nothing()


@functools.cache
def _adding_to(table: sa.Table) -> Any:
    insert = sqlite.insert(table)
    sums = {c.name: c + insert.excluded[c.name] for c in table.c if not c.primary_key}
    return insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=sums)


class _Write(NamedTuple):
    statement: Any
    row: Json


class Recorder:
    """`counts` has `store_errors` (failed operations) and `records_lost`.

    `gather` is called before each write, for records that their maker has been saving up.
    """

    def __init__(self, engine: sa.Engine, config: Config, counts: Counter[str]) -> None:
        self._engine = engine
        self.config = config
        self._counts = counts
        self._owner = uuid.uuid4().hex
        self._waiting: list[_Write] = []
        self._waiting_bytes = 0
        self._sums: dict[tuple[sa.Table, tuple[Any, ...]], list[float]] = {}
        self._stalled = False
        self.gather: Callable[[], None] = lambda: None
        self._flushing = asyncio.Lock()
        self._writer = ThreadPoolExecutor(1, thread_name_prefix="cotgate-store")
        self._logged: dict[str, float] = {}

    def mode(self, terms: Terms) -> str:
        """The `record` setting that an exchange began under."""
        return (terms.channel.config if terms.channel else self.config).record

    def add_exchange(self, exchange: Exchange, *, wanted: bool) -> None:
        """`wanted` says that a check or a stage has a use for the text."""
        mode = self.mode(exchange.terms)
        with_text = mode == "all" or (wanted and mode == "checked")
        row = rows.exchange_row(exchange, with_text=with_text)
        size = len(exchange.request.raw) + 4 * row["output_tokens"] if with_text else 0
        self._add(_SAVE_EXCHANGE, row, size)

    def add_finding(
        self,
        exchange_id: str,
        slot: str,
        finding: Finding,
        facts: Json,
        occasion: Occasion = _UNSAMPLED,
        terms: Terms = _NO_TERMS,
        *,
        was_pending: bool = False,
    ) -> None:
        row = rows.finding_row(finding, facts, terms, with_text=self.mode(terms) != "none")
        row |= occasion._asdict() | {"model": storable(occasion.model)}
        lease = {"lease_owner": self._owner, "lease_until": time.time() + leases.LEASE_SECONDS}
        size = min(finding.usage.total * _EVIDENCE_BYTES_PER_TOKEN, _MAX_WAITING_BYTES // 8)
        if was_pending:
            outcome = {name: value for name, value in row.items() if name not in _SAMPLING}
            self._add(_END_FINDING, outcome | {"of_exchange": exchange_id, "in_slot": slot}, size)
        else:
            self._add(_SAVE_FINDING, row | lease | {"exchange_id": exchange_id, "slot": slot}, size)

    def add_mark(self, exchange_id: str, mark: str, value: Json | None = None) -> None:
        row = {"exchange_id": exchange_id, "mark": mark, "value": value}
        self._add(_SAVE_MARK, row, len(dumps(value)) if value else 0)

    def add_spending(self, key: str, day: str, cost: Amount) -> None:
        self.add_to(spending, (key, day), (cost.tokens, cost.money))

    def add_to(self, table: sa.Table, key: tuple[Any, ...], amounts: tuple[float, ...]) -> None:
        """Add to a row whose columns are its key and then these sums."""
        sums = self._sums.get((table, key))
        self._sums[table, key] = list(map(operator.add, sums, amounts) if sums else amounts)

    def add_policy(self, version: str, stages: list[Json]) -> None:
        self._add(_SAVE_POLICY, {"version": version, "stages": stages}, 0)

    def add_outcome(self, exchange_id: str, stage: str, truth: object) -> None:
        self._add(_SAVE_OUTCOME, {"exchange_id": exchange_id, "stage": stage, "truth": truth}, 0)

    def add_learning(self, model: str, calls: int, usage: Tokens) -> None:
        row = {"created": time.time(), "model": storable(model), "calls": calls}
        self._add(_SAVE_LEARNING, row | rows.token_columns(usage), 0)

    async def flush(self) -> None:
        """Write what is waiting. If the store is unwell, it goes on waiting."""
        # A reader that leaves must not cancel a write whose outcome is still to be noted.
        await asyncio.shield(self._flush())

    async def renew_and_adopt(self, most: int) -> list[leases.Orphan]:
        """Keep this process's pending checks, and take over those of a process that has gone."""
        return await self.transact(lambda c: leases.renew_and_adopt(c, self._owner, most)) or []

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        tasks = [asyncio.create_task(loop()) for loop in (self._keep_flushing, self._keep_pruning)]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await self.flush()
            await self.transact(lambda connection: leases.renew(connection, self._owner, 0))
            if self._waiting:
                log.error("%d records could not be written before exit", len(self._waiting))
            self._writer.shutdown()

    def _add(self, statement: Any, row: Json, size: int) -> None:
        size += _ROW_BYTES
        if self._waiting and self._waiting_bytes + size > _MAX_WAITING_BYTES:
            self._note("records_lost", "too many are waiting for the store")
        else:
            self._waiting.append(_Write(statement, row))
            self._waiting_bytes += size

    async def _flush(self) -> None:
        async with self._flushing:
            self.gather()
            # While writes wait for an unwell store, sums go on adding up where they are.
            sums, self._sums = ({}, self._sums) if self._stalled else (self._sums, {})
            for (table, key), amounts in sums.items():
                row = dict(zip(table.c.keys(), (*key, *amounts), strict=True))
                self._waiting.append(_Write(_adding_to(table), row))
            batch, size = self._waiting[:], self._waiting_bytes
            rejections = await self.transact(lambda c: _write(c, batch)) if batch else None
            self._stalled = bool(batch) and rejections is None
            if rejections is not None:
                del self._waiting[: len(batch)]
                self._waiting_bytes -= size
                for cause in rejections:
                    self._note("records_lost", cause)

    async def transact(self, work: Callable[[sa.Connection], Result]) -> Result | None:
        """On the writer's thread. None if it failed, which is counted and logged."""

        def transact() -> Result:
            with self._engine.connect() as connection:
                result = work(connection)
                connection.commit()
                return result

        try:
            return await asyncio.get_running_loop().run_in_executor(self._writer, transact)
        except Exception as error:
            self._note("store_errors", _cause(error))
            return None

    def _note(self, counter: str, cause: str) -> None:
        self._counts[counter] += 1
        now = time.monotonic()
        if now - self._logged.get(counter, -_LOG_SECONDS) >= _LOG_SECONDS:
            self._logged[counter] = now
            log.error("store: %s (%s: %d so far)", cause, counter, self._counts[counter])

    async def _keep_flushing(self) -> None:
        while True:
            await asyncio.sleep(FLUSH_SECONDS)
            await self.flush()

    async def _keep_pruning(self) -> None:
        while True:
            cutoff = time.time() - self.config.retention_days * 86400
            more = await self.transact(lambda connection: prune(connection, cutoff))  # noqa: B023
            await asyncio.sleep(FLUSH_SECONDS if more else _PRUNE_SECONDS)


def _cause(error: Exception) -> str:
    return str(getattr(error, "orig", None) or error)


def _write(connection: sa.Connection, batch: list[_Write]) -> list[str]:
    """Returns why rows were rejected. One row that can't be stored must not take the others."""
    try:
        ordered = sorted(batch, key=lambda w: (w.statement is _END_FINDING, id(w.statement)))
        for statement, writes in itertools.groupby(ordered, key=lambda write: write.statement):
            connection.execute(statement, [write.row for write in writes])
        connection.commit()
    except sa.exc.OperationalError:
        raise
    except Exception as error:
        connection.rollback()
        if len(batch) == 1:
            return [_cause(error)]
        half = len(batch) // 2
        return _write(connection, batch[:half]) + _write(connection, batch[half:])
    return []
