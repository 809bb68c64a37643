"""Deleted text is gone from the store's files, or the deletion says that it is not."""

import asyncio
import contextlib
import itertools
import random
import re
import sqlite3
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa
from typer.testing import CliRunner

from cotgate import Exchange, Finding, Request
from cotgate.cli import build_cli
from cotgate.core.exchange import earliest_id
from cotgate.core.screening import NO_SCREENS
from cotgate.policy.registry import Registry
from cotgate.store import recorder, rows, secure_erase
from cotgate.store.database import database_at, open_store
from cotgate.store.deletion import delete_records, owner_named, prune
from cotgate.store.schema import exchanges, findings
from cotgate.testing import Script
from tests.clients import CLIENTS, request_in, until
from tests.sample_plugins import check, stage
from tests.stores import everything_in, execute

EVERY_WAY = [(protocol, stream) for protocol in CLIENTS for stream in (True, False)]


@pytest.fixture
def file(tmp_path):
    return f"sqlite:///{tmp_path}/records.db"


def named(protocol, user):
    return {"metadata": {"user_id": user}} if protocol == "messages" else {"user": user}


async def delete(gateway, user="eve"):
    return await gateway.send("DELETE", f"/cotgate/exchanges?user={user}")


async def stored_by(gateway, store):
    await gateway.gateway.recorder.writer.flush()
    return everything_in(store)


def delete_elsewhere(store, key=None, user=None):
    engine = open_store(store)
    with engine.connect() as connection:
        delete_records(connection, owner_named(key, user))
    engine.dispose()


async def test_open_requests_leave_nothing_after_a_deletion_in_another_process(
    start, upstream, store
):
    resume, waiting = asyncio.Event(), []

    async def quoting(exchange, client):
        return Finding(label="fine", detail={"quote": exchange.request.messages[0].text})

    async def keeping(flow, request, call_next):
        said = {"said": request.messages[0].text}
        flow.services.begin("keeping", "m").finding = Finding(detail=said)
        async for event in call_next(request):
            yield event
        await flow.services.keep("early", said)
        waiting.append(flow)
        await resume.wait()
        await flow.services.keep("late", said)

    policy = ["keeping", {"quoting": {"mode": "gate"}}]
    plugins = [stage(keeping), check(quoting)]
    gateway = await start(policy, plugins=plugins, store=store, record="all")
    sent = [request_in(p, "Private", stream=s, **named(p, "eve")) for p, s in EVERY_WAY]
    sent.append(request_in("chat", "Public", user="joe"))
    replies = asyncio.gather(*(gateway.send("POST", *each) for each in sent))
    await until(lambda: len(waiting) == len(sent))
    assert b"Private" in await stored_by(gateway, store)
    await asyncio.to_thread(delete_elsewhere, store, user="eve")
    assert b"Private" not in everything_in(store)
    resume.set()
    assert {reply.status for reply in await replies} == {200}
    await gateway.chat("Afterwards", user="eve")
    stored = await stored_by(gateway, store)
    assert [text in stored for text in (b"Private", b"Public", b"Afterwards")] == [
        False,
        True,
        True,
    ]
    assert execute(store, "SELECT count(DISTINCT exchange_id) FROM findings") == [(2,)]


async def test_an_open_stream_of_a_deleted_key_is_not_recorded(start, upstream, file):
    resume = asyncio.Event()
    upstream.answer = lambda body: Script([resume, *Script.saying(body, "Private").pieces])
    gateway = await start(store=file, record="all", keys=[{"name": "a", "key": "a"}])
    reply = asyncio.create_task(gateway.chat(key="a", stream=True))
    await until(lambda: upstream.requests)
    await asyncio.to_thread(delete_elsewhere, file, key="a")
    resume.set()
    assert (await reply).joined() == "Private"
    assert b"Private" not in await stored_by(gateway, file)
    assert execute(file, "SELECT key FROM spending") == [("a",)]


async def test_any_of_a_users_names_finds_the_record(start, store):
    gateway = await start(store=store, record="all")
    for protocol, stream in EVERY_WAY:
        names = {"user": "shop", "safety_identifier": "eve", "metadata": {"user_id": "e7"}}
        await gateway.send("POST", *request_in(protocol, "Private", stream=stream, **names))
        assert (await delete(gateway, "e7" if stream else "eve")).json["deleted"] == 1
    assert b"Private" not in everything_in(store)


async def test_a_full_disk_fails_a_deletion_or_keeps_waiting_records_out(start, file):
    gateway, full = await start(store=file, record="all"), ["INSERT INTO exchanges"]

    @sa.event.listens_for(gateway.gateway.engine, "before_cursor_execute")
    def run_out_of_room(_connection, _cursor, statement, *_rest):
        if statement.startswith(tuple(full)):
            raise sqlite3.OperationalError("database or disk is full")

    await gateway.chat("Private", user="eve")
    await stored_by(gateway, file)
    assert gateway.gateway.recorder.writer.waiting
    for statement, code in (("INSERT", "store_unavailable"), ("VACUUM", "not_erased")):
        full.append(statement)
        assert (await delete(gateway)).json["error"]["code"] == code
        full.pop()
    assert (await delete(gateway)).status == 200
    full.clear()
    assert b"Private" not in await stored_by(gateway, file)
    assert not gateway.gateway.recorder.writer.waiting


@contextlib.contextmanager
def backup_of(store):
    with contextlib.closing(sqlite3.connect(str(database_at(store)))) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM exchanges").fetchall()
        yield


async def test_a_backup_that_holds_the_log_fails_a_deletion(start, file, monkeypatch):
    monkeypatch.setattr(secure_erase, "WAIT_SECONDS", 0)
    gateway = await start(store=file, record="all")
    await gateway.record(await gateway.chat("Private", user="eve"))
    with backup_of(file):
        refused = await delete(gateway)
    assert (refused.status, refused.json["error"]["code"]) == (503, "not_erased")
    monkeypatch.undo()
    assert (await delete(gateway)).status == 200
    assert b"Private" not in everything_in(file)


async def test_expired_text_leaves_the_files_once_a_backup_lets_it(
    start, file, monkeypatch, caplog
):
    monkeypatch.setattr(recorder, "_PRUNE_SECONDS", 0.01)
    gateway = await start(store=file, record="all")
    await gateway.record(await gateway.chat("Private"))
    config = gateway.gateway.recorder.config
    with backup_of(file):
        gateway.gateway.recorder.config = config.model_copy(update={"retention_days": 1e-12})
        await until(lambda: "still hold expired text" in caplog.text)
    await until(lambda: b"Private" not in everything_in(file))
    assert execute(file, "SELECT id FROM exchanges") == []


def test_no_copy_stays_where_sqlite_moved_a_row_from(file):
    """With these rows, `secure_delete` alone leaves some."""
    generator, engine, records = random.Random(1), open_store(file), []
    for number in range(600):
        key = f"k{generator.randrange(10)}"
        request = Request({"said": f"SECRET_{key} " * generator.choice([1, 3, 10, 30, 60])})
        exchange = Exchange(request, key=key, created=1.5, id=f"ex_{number:030}")
        records.append(rows.exchange_row(exchange, with_text=True))
    with engine.connect() as connection:
        connection.execute(exchanges.insert(), records)
        connection.commit()
        for key in (f"k{number}" for number in range(8)):
            delete_records(connection, owner_named(key, None))
            assert f"SECRET_{key}".encode() not in everything_in(file)
    engine.dispose()
    assert b"SECRET_k9" in everything_in(file)


def fill(connection, numbers):
    """In the order in which such requests might end, so that expiry moves rows between pages."""
    generator = random.Random(3)
    row = rows.finding_row(Finding(check="c"), {}, NO_SCREENS, with_text=False)
    row |= {"slot": "s", "weight": 1, "choice": 0, "further": False}
    said = {n: f"SECRET_{n:04}." * generator.choice([1, 3, 10, 30, 60, 500]) for n in numbers}
    ended = sorted(numbers, key=lambda number: number + generator.random() * 100)
    written = [row | {"exchange_id": earliest_id(n + 1), "detail": said[n]} for n in ended]
    connection.execute(findings.insert(), written)
    connection.commit()


def test_expiry_leaves_no_fragment_in_a_file_that_takes_many_steps(file, monkeypatch):
    monkeypatch.setattr(secure_erase, "_BYTES_A_STEP", 2**17)
    engines, left_by_sqlite = [open_store(file), open_store(file)], 0

    def expired(before):
        found = re.findall(rb"SECRET_(\d{4})", everything_in(file))
        return [number for number in set(found) if int(number) < before]

    with engines[0].connect() as one, engines[1].connect() as other:
        fill(one, range(600))
        for before in range(50, 400, 100):
            prune(one, before + 1)
            one.commit()
            one.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").close()
            left_by_sqlite += len(expired(before))
            # Two processes share the pass, and write between its steps.
            for step, connection in enumerate(itertools.cycle([one, other])):
                more = secure_erase.erase_expired(connection)
                connection.commit()
                fill(other, [1000 + before + step])
                if not more:
                    break
            assert step > 1 and expired(before) == []
        assert one.exec_driver_sql("PRAGMA integrity_check").all() == [("ok",)]
        kept = one.execute(sa.select(findings.c.exchange_id, findings.c.detail)).all()
    for engine in engines:
        engine.dispose()
    assert left_by_sqlite
    assert {f"SECRET_{n:04}" for n in range(350, 600)} <= {text[:11] for _, text in kept}
    assert all(len(set(text.split(".")[:-1])) == 1 for _, text in kept)


def table_files(postgres, url):
    execute(url, "CHECKPOINT")
    ((oid,),) = execute(url, "SELECT oid FROM pg_database WHERE datname = current_database()")
    folder = Path(postgres.folder, "data", "base", str(oid))
    return b"".join(file.read_bytes() for file in folder.iterdir())


async def test_deleted_text_leaves_postgresqls_tables_or_the_deletion_fails(
    start, postgres, postgres_url, monkeypatch
):
    gateway = await start(store=postgres_url, record="all")
    # Too long for its row and not worth compressing, so it is kept apart from the table.
    long = " ".join(f"{random.Random(n).randbytes(200).hex()}" for n in range(40))
    for text, user in (("Private", "eve"), (long, "eve"), ("Public", "joe")):
        await gateway.record(await gateway.chat(text, user=user))
    secrets = (b"Private", long[5000:5020].encode())
    before = table_files(postgres, postgres_url)
    assert all(secret in before for secret in secrets)
    with monkeypatch.context() as patch, psycopg.connect(postgres_url) as backup:
        patch.setattr(secure_erase, "WAIT_SECONDS", 0)
        backup.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        backup.execute("SELECT 1")
        held = (await delete(gateway)).json["error"]
        patch.setattr(secure_erase, "_QUICK_TO_REWRITE", 0)
        large = (await delete(gateway)).json["error"]
    assert (held["code"], "older transaction" in held["message"]) == ("not_erased", True)
    assert (large["code"], "--any-size" in large["message"]) == ("not_erased", True)
    assert "write-ahead log" in (await delete(gateway)).json["erasure_caveat"]
    after = table_files(postgres, postgres_url)
    assert [text in after for text in (*secrets, b"Public")] == [False, False, True]
    monkeypatch.setattr(secure_erase, "_QUICK_TO_REWRITE", 0)
    command = ["delete", "--user=joe", "--any-size", "--store", postgres_url]
    done = await asyncio.to_thread(CliRunner().invoke, build_cli(Registry([])), command)
    assert done.stdout.startswith("Exchanges deleted: 1\nPostgreSQL's write-ahead log")
    assert b"Public" not in table_files(postgres, postgres_url)
