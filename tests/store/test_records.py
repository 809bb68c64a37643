import asyncio
import contextlib
import sqlite3
import stat
import time

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from cotgate import Finding, SetupError
from cotgate.store import recorder
from cotgate.store.database import open_store
from cotgate.store.schema import metadata
from cotgate.testing import Script, running_gateway
from tests import planted
from tests.planted import QUESTION, Server
from tests.plugins import check

CHECKED = [{"faithfulness": {"sample": 1}}]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "records.db"


@pytest.fixture
def store(path):
    return f"sqlite:///{path}"


def execute(path, statement):
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


def everything_in(path):
    return b"".join(file.read_bytes() for file in path.parent.iterdir())


async def listing(gateway, query=""):
    return (await gateway.send("GET", f"/cotgate/exchanges?{query}")).json


def test_migrations_build_the_schema_in_a_private_file(path, store):
    with open_store(store).connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
        assert {stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()} == {0o600}


def test_store_of_a_newer_version_is_refused_untouched(path, store):
    open_store(store).dispose()
    execute(path, "UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(SetupError, match="newer"):
        open_store(store)
    assert execute(path, "SELECT * FROM alembic_version") == [("9999",)]


@pytest.mark.parametrize(
    ("record", "policy", "kept"),
    [
        ("checked", CHECKED, True),
        ("checked", [], False),
        ("all", [], True),
        ("none", CHECKED, False),
    ],
)
async def test_text_is_stored_only_as_configured(upstream, path, store, record, policy, kept):
    upstream.answer = Server(planted.computes)
    async with running_gateway(upstream.url, policy, store=store, record=record) as gateway:
        found = await gateway.record(await gateway.chat(QUESTION, key="sk-credential"))
    assert (b"marbles" in everything_in(path)) is kept
    assert b"sk-credential" not in everything_in(path)
    for finding in found["findings"]:
        assert (finding["label"], finding["detail"]["needs_reasoning"]) == ("load_bearing", True)
        assert ("probes" in finding["detail"]) is kept


async def test_listing_pages_newest_first_and_filters(start, upstream):
    gateway = await start(CHECKED)
    upstream.answer = lambda body: Server(planted.ignores)(body) if body["model"] == "a" else "4"
    for model in ("a", "b'; --", "c"):
        await gateway.record(await gateway.chat(QUESTION, model=model))

    def models(page):
        return [exchange["model"] for exchange in page["data"]], page["has_more"]

    first = await listing(gateway, "limit=2")
    assert models(first) == (["c", "b'; --"], True)
    assert models(await listing(gateway, f"after={first['data'][-1]['id']}")) == (["a"], False)
    assert models(await listing(gateway, "label=decorative")) == (["a"], False)
    assert models(await listing(gateway, "status=skipped&model=b'; --")) == (["b'; --"], False)
    assert "limit" in (await listing(gateway, "limit=0"))["error"]["message"]
    assert (await gateway.send("GET", "/cotgate/exchanges/ex_0")).status == 404


async def test_store_failure_is_counted_and_logged_and_loses_nothing(start, path, store, caplog):
    gateway = await start(store=store)
    await listing(gateway)
    execute(path, "ALTER TABLE exchanges RENAME TO away")
    assert (await gateway.chat()).joined() == "Hello."
    assert (await listing(gateway))["error"]["code"] == "store_unavailable"
    assert (await gateway.send("GET", "/healthz")).json["store_errors"] > 0
    assert "no such table" in caplog.text
    execute(path, "ALTER TABLE away RENAME TO exchanges")
    assert len((await listing(gateway))["data"]) == 1


async def test_records_wait_in_a_bounded_buffer_and_loss_is_counted(start, store, monkeypatch):
    def disk_full(*_):
        raise sa.exc.OperationalError("", None, Exception("database or disk is full"))

    monkeypatch.setattr(recorder, "_MAX_WAITING_BYTES", 3 * recorder._ROW_BYTES)
    gateway = await start(store=store)
    await gateway.record(await gateway.chat())
    sa.event.listen(gateway.gateway.engine, "before_execute", disk_full)
    assert [(await gateway.chat()).status for _ in range(5)] == [200] * 5
    sa.event.remove(gateway.gateway.engine, "before_execute", disk_full)
    assert len((await listing(gateway))["data"]) == 1 + 3
    assert (await gateway.send("GET", "/healthz")).json["records_lost"] == 2


async def test_finding_that_cannot_be_stored_fails_and_takes_nothing_with_it(start):
    async def odd(exchange, client):
        return Finding(label="fine", detail={"not JSON": object()})

    gateway = await start([{"odd": {"sample": 1}}], plugins=[check(odd)])
    replies = [await gateway.chat() for _ in range(3)]
    for reply in replies:
        assert (await gateway.record(reply))["findings"][0]["reason"] == "check_error"


async def test_expired_records_are_deleted_with_their_findings(upstream, path, store):
    async with running_gateway(upstream.url, CHECKED, store=store) as gateway:
        await gateway.record(await gateway.chat())
        between = time.time()
        await asyncio.sleep(2)
        kept = await gateway.record(await gateway.chat())
    days = (time.time() - between) / 86400
    async with running_gateway(upstream.url, store=store, retention_days=days) as gateway:
        await listing(gateway)
    assert execute(path, "SELECT id FROM exchanges") == [(kept["id"],)]
    assert execute(path, "SELECT exchange_id FROM findings") == [(kept["id"],)]


@pytest.mark.parametrize(
    ("record", "afterwards", "outcome"),
    [
        ("checked", Server(planted.computes), ("done", None)),
        ("checked", Script.json({}, 401), ("skipped", "credential_unavailable")),
        ("none", Server(planted.computes), ("skipped", "text_not_recorded")),
    ],
)
async def test_pending_check_is_taken_up_after_a_restart(
    upstream, store, record, afterwards, outcome
):
    server = Server(planted.computes)
    upstream.answer = lambda body: (
        Script([asyncio.Event()]) if "max_tokens" in body else server(body)
    )
    async with running_gateway(upstream.url, CHECKED, store=store, record=record) as gateway:
        answered = await gateway.chat(QUESTION, key="theirs")
        assert (await listing(gateway))["data"][0]["findings"][0]["status"] == "pending"
    upstream.answer = afterwards
    async with running_gateway(upstream.url, CHECKED, store=store, record=record) as gateway:
        (finding,) = (await gateway.record(answered))["findings"]
    assert (finding["status"], finding["reason"]) == outcome
