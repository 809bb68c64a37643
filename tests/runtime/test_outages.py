import asyncio
import contextlib
import json
import signal

import aiohttp
import psutil
import pytest
import sqlalchemy as sa

from benchmarks.services import Postgres
from cotgate.store import reader, writer
from cotgate.testing import DONE, RunningGateway, Script, chunk, running_gateway
from tests import planted
from tests.clients import until
from tests.processes import serving
from tests.programs import program
from tests.stores import execute

CHECKED = [{"faithfulness": {"sample": 1}}]
BELIEFS = {"beliefs": {"hypotheses": ["a", "b"]}}
LATER_TURN = [{"role": role, "content": "Hi"} for role in ("user", "assistant", "user")]


@pytest.fixture
def database(outside):
    """One of its own, to crash."""
    program("initdb")
    with Postgres() as server:
        server.url = server.new_database()
        yield server


@contextlib.contextmanager
def frozen(database):
    server = psutil.Process(database.process.pid)
    server.suspend()
    for process in (children := server.children()):
        process.suspend()
    try:
        yield
    finally:
        for process in (server, *children):
            process.resume()


def count(store, table="exchanges"):
    return execute(store, f"SELECT count(*) FROM {table}")[0][0]


async def test_traffic_and_checks_go_on_while_the_database_is_down(database, upstream):
    upstream.answer = planted.Server(planted.computes)
    policies = {"default": CHECKED, "recalling": [BELIEFS]}
    models = {"m": {}, "b": {"policy": "recalling"}}
    config = {"store": database.url, "policies": policies, "models": models}
    async with running_gateway(upstream.url, **config) as gateway:
        database.kill()
        assert [(await gateway.chat(planted.QUESTION)).status for _ in range(3)] == [200] * 3
        await until(lambda: gateway.gateway.monitor._metrics.render(None).count(b"load_bearing"))
        await until(lambda: not gateway.gateway.background_checks.queues)
        upstream.answer = "Hello."
        assert (await gateway.chat(model="b", messages=LATER_TURN)).status == 200
        assert (await gateway.send("GET", "/cotgate/exchanges")).status == 503
        assert (await gateway.send("GET", "/readyz")).status == 200
        assert b"cotgate_records_waiting 0" not in (await gateway.send("GET", "/metrics")).raw
        restart = asyncio.get_running_loop().run_in_executor(None, database.start)
    await restart
    assert (count(database.url), gateway.gateway.counts["records_lost"]) == (4, 0)
    assert count(database.url, "findings") == 4
    live = "SELECT sum(count) FROM tallies WHERE outcome = 'ok'"
    assert execute(database.url, live) == [(4,)]


async def test_a_database_that_hangs_holds_up_no_request(database, upstream, monkeypatch):
    for module in (reader, writer):
        monkeypatch.setattr(module, "PATIENCE_SECONDS", 0.2)
    async with running_gateway(upstream.url, [BELIEFS], store=database.url) as gateway:
        await gateway.record(await gateway.chat())
        with frozen(database):
            statuses = [(await gateway.chat(messages=LATER_TURN)).status for _ in range(3)]
            statuses.append((await gateway.send("GET", "/cotgate/exchanges")).status)
    assert (statuses, count(database.url)) == ([200, 200, 200, 503], 4)


@pytest.mark.outside
async def test_sigterm_ends_a_gateway_and_a_worker_whose_database_hangs(database, tmp_path):
    config = {"version": 1, "store": database.url, "checks": {"run": "workers"}}
    config["upstreams"] = {"unused": {"url": "http://127.0.0.1:1"}}
    (tmp_path / "c.yaml").write_text(json.dumps(config))
    with (
        serving("--config=c.yaml", cwd=tmp_path) as gateway,
        serving("--config=c.yaml", "--grace=0", verb="worker", cwd=tmp_path) as worker,
        frozen(database),
    ):
        await asyncio.sleep(2)
        gateway.terminate()
        worker.terminate()
        assert [process.wait(40) for process in (gateway, worker)] == [-signal.SIGTERM] * 2


async def test_a_full_disk_loses_only_what_is_counted(upstream, tmp_path):
    """SQLite's limit on pages gives the very error that a full disk does."""
    store, pages = f"sqlite:///{tmp_path}/s", [1]
    config = {"store": store, "record": "all", "limits": {"record_buffer": 100_000}}
    async with running_gateway(upstream.url, **config) as gateway:
        await gateway.record(await gateway.chat())

        @sa.event.listens_for(gateway.gateway.engine, "checkout")
        def limit(connection, *_):
            connection.execute(f"PRAGMA max_page_count={pages[0]}")

        assert (await gateway.chat("word " * 2000)).status == 200
        await gateway.gateway.recorder.writer.flush()
        assert {(await gateway.chat("word " * 2000)).status for _ in range(19)} == {200}
        assert len((await gateway.send("GET", "/cotgate/exchanges")).json["data"]) == 1
        health = (await gateway.send("GET", "/healthz")).json
        pages[0] = 10**6
    assert health["store_errors"] and 0 < health["records_lost"] < 20
    assert count(store) == 21 - health["records_lost"]


async def test_what_cannot_be_written_by_the_end_is_counted(upstream, store, monkeypatch, caplog):
    monkeypatch.setattr(writer, "_LAST_TRY_SECONDS", 0.3)
    async with running_gateway(upstream.url, store=store) as gateway:
        await gateway.record(await gateway.chat())
        execute(store, "ALTER TABLE exchanges RENAME TO away")
        await gateway.chat()
    assert "2 records could not be written before exit" in caplog.text


async def test_overload_gets_a_503_without_reaching_the_model(start, upstream):
    upstream.answer = Script([go := asyncio.Event(), chunk({}, "stop"), DONE])
    gateway = await start(limits={"open_requests": 2})
    streams = [asyncio.create_task(gateway.chat(stream=True)) for _ in range(2)]
    await until(lambda: len(upstream.requests) == 2)
    refused = await gateway.chat()
    assert (refused.status, refused.json["error"]["code"]) == (503, "overloaded")
    assert (refused.headers["retry-after"], len(upstream.requests)) == ("1", 2)
    health = (await gateway.send("GET", "/healthz")).json
    assert (health["open_requests"], health["overloaded"]) == (2, 1)
    go.set()
    await asyncio.gather(*streams)
    assert (await gateway.chat(stream=True)).status == 200


@pytest.mark.outside
@pytest.mark.parametrize("workers", [1, 2])
async def test_sigterm_finishes_what_fits_the_grace_and_records_all(
    upstream, tmp_path, store, workers
):
    go = asyncio.Event()
    upstream.answer = lambda body: Script(
        [
            chunk({"content": "A"}),
            go if body["model"] == "m" else asyncio.Event(),
            chunk({}, "stop"),
        ]
    )
    config = {"version": 1, "store": store, "upstreams": {"u": {"url": upstream.url}}}
    (tmp_path / "c.yaml").write_text(json.dumps(config))
    with serving("--config=c.yaml", "--grace=2", f"--workers={workers}", cwd=tmp_path) as process:
        async with aiohttp.ClientSession() as session:
            client = RunningGateway(process.url, session, None)
            models = ["m"] * 5 + ["endless"]
            streams = [asyncio.create_task(client.chat(stream=True, model=m)) for m in models]
            await until(lambda: len(upstream.requests) == 6)
            process.terminate()
            await asyncio.sleep(0.8)
            go.set()
            *whole, cut = await asyncio.gather(*streams)
        await asyncio.to_thread(process.wait)
    assert all(answered.chunks[-1]["choices"][0]["finish_reason"] for answered in whole)
    assert cut.chunks[-1]["error"]["code"] == "shutting_down"
    endings = execute(store, "SELECT error FROM exchanges ORDER BY status")
    assert endings == [(None,)] * 5 + [("shutting_down",)]
    assert "Traceback" not in process.log.read_text()
