import asyncio
import contextlib
import json

import pytest

from cotgate.checks import background
from cotgate.runtime.gateway import Gateway
from cotgate.testing import Script, ScriptedUpstream
from tests import planted
from tests.checks.outages import PROBING, probing, statuses, two_upstreams
from tests.clients import request_in, until
from tests.processes import cotgate, serving
from tests.sample_plugins import check
from tests.stores import execute

CHECKED = [{"faithfulness": {"sample": 1}}]
ON_WORKERS = {"run": "workers"}


@pytest.fixture
def model(upstream):
    """Its probes wait until `go` is set."""
    server = planted.Server(planted.computes)
    server.go, server.held = asyncio.Event(), []

    def answer(body):
        if "max_tokens" in body and not server.go.is_set():
            server.held.append(body)
            return Script([asyncio.Event()])
        return server(body)

    upstream.answer = answer
    return server


@pytest.fixture
async def worker(upstream, postgres_url, tmp_path):
    config = {"version": 1, "store": postgres_url, "checks": ON_WORKERS}
    config |= {"upstreams": {"default": {"url": upstream.url}}, "policies": {"default": CHECKED}}
    (tmp_path / "c.yaml").write_text(json.dumps(config))
    with contextlib.ExitStack() as stack:

        async def start_one():
            running = serving("--config=c.yaml", "--grace=0", verb="worker", cwd=tmp_path)
            return await asyncio.to_thread(stack.enter_context, running)

        yield start_one


async def counted(gateway):
    """Once it has first counted the backlog, which its writer does before this."""
    await gateway.gateway.recorder.writer.transact(lambda _: None)
    return gateway


def jobs(store):
    return execute(store, "SELECT count(*) FROM procrastinate_jobs")[0][0]


@pytest.mark.parametrize("ending", ["kill", "terminate"])
async def test_a_check_outlives_its_worker(start, model, worker, postgres_url, ending):
    gateway = await start(CHECKED, store=postgres_url, checks=ON_WORKERS)
    answered = await gateway.chat(planted.QUESTION)
    await gateway.gateway.recorder.writer.flush()
    assert b"cotgate_checks_waiting 1.0" in (await gateway.send("GET", "/metrics")).raw
    assert (jobs(postgres_url), model.held) == (1, [])
    first = await worker()
    await until(lambda: model.held)
    getattr(first, ending)()
    await asyncio.to_thread(first.wait)
    model.go.set()
    second = await worker()
    (finding,) = (await gateway.record(answered))["findings"]
    assert finding["label"] == "load_bearing"
    await until(lambda: not jobs(postgres_url))
    async with gateway.session.get(f"{second.url}/metrics") as metrics:
        counted = 'cotgate_findings_total{check="faithfulness",label="load_bearing",model="m"} 1.0'
        assert counted in await metrics.text()
    assert "Traceback" not in first.log.read_text() + second.log.read_text()


@pytest.mark.parametrize(
    "case",
    [
        {"key": "the-clients-own"},
        {"key": "k", "keys": [{"name": "k", "key": "k", "budget": {"tokens": 10**6}}]},
        {"query": "?api-version=7"},
        {"policy": [{"faithfulness": {"sample": 1, "cap": {}}}]},
        {"policy": [{"rules": {"redact": ["(?i)answer"]}}, *CHECKED]},
        {"policy": [{"rules": {"redact": ["How many"], "applies_to": ["answer"]}}, *CHECKED]},
    ],
)
async def test_a_check_that_a_worker_could_not_repeat_stays_here(start, model, postgres_url, case):
    config = {"store": postgres_url, "checks": ON_WORKERS, "keys": case.get("keys", [])}
    gateway = await start(case.get("policy", CHECKED), **config)
    path, body = request_in("chat", planted.QUESTION)
    signed = {"x_api_key": case["key"]} if "key" in case else {}
    await gateway.send("POST", path + case.get("query", ""), body, **signed)
    await until(lambda: model.held)
    await gateway.gateway.recorder.writer.flush()
    assert jobs(postgres_url) == 0


async def test_the_backlog_is_bounded_and_a_gateway_alone_takes_it_over(start, model, postgres_url):
    gateway = await start(CHECKED, store=postgres_url, checks=ON_WORKERS | {"backlog": 2})
    await counted(gateway)
    *queued, shed = [await gateway.chat(planted.QUESTION) for _ in range(3)]
    assert (await gateway.record(shed))["findings"][0]["reason"] == "queue_full"
    model.go.set()
    alone = await start(CHECKED, store=postgres_url)
    for answered in queued:
        assert (await alone.record(answered))["findings"][0]["label"] == "load_bearing"


async def test_a_full_backlog_sheds_no_check_of_another_upstream(
    start, upstream, postgres_url, monkeypatch
):
    monkeypatch.setattr(background, "_ROUND_SECONDS", 3600)
    config = {"store": postgres_url, "checks": ON_WORKERS | {"backlog": 2}}
    config |= two_upstreams(upstream, upstream)

    async def status_on(gateway, model):
        exchange_id = (await gateway.chat(model=model)).headers["x-cotgate-exchange-id"]
        record = await gateway.send("GET", f"/cotgate/exchanges/{exchange_id}")
        return record.json["findings"][0]["status"]

    first = await counted(await start(PROBING, plugins=[check(probing)], **config))
    found = [await status_on(first, model) for model in "aaab"]
    assert found == ["pending", "pending", "skipped", "pending"]
    second = await counted(await start(PROBING, plugins=[check(probing)], **config))
    assert [await status_on(second, model) for model in "abb"] == ["skipped", "pending", "skipped"]


async def test_a_check_that_kills_every_worker_ends_as_failed(start, model, worker, postgres_url):
    gateway = await start(CHECKED, store=postgres_url, checks=ON_WORKERS)
    answered = await gateway.chat(planted.QUESTION)
    await gateway.gateway.recorder.writer.flush()
    execute(postgres_url, "UPDATE procrastinate_jobs SET attempts = 10")
    await worker()
    (finding,) = (await gateway.record(answered))["findings"]
    assert (finding["status"], finding["reason"], model.held) == ("failed", "interrupted", [])


async def test_a_job_whose_end_the_store_missed_is_cleared(start, model, worker, postgres_url):
    gateway = await start(CHECKED, store=postgres_url, checks=ON_WORKERS)
    for statement in (
        "CREATE SEQUENCE tries",
        "CREATE FUNCTION fail_once() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN"
        " IF nextval('tries') = 1 THEN RAISE 'lost'; END IF; RETURN OLD; END $$",
        "CREATE TRIGGER failing BEFORE DELETE ON procrastinate_jobs"
        " FOR EACH ROW EXECUTE FUNCTION fail_once()",
    ):
        execute(postgres_url, statement)
    model.go.set()
    await worker()
    assert len((await gateway.record(await gateway.chat(planted.QUESTION)))["findings"]) == 1
    await until(lambda: not jobs(postgres_url))
    assert execute(postgres_url, "SELECT last_value FROM tries") == [(2,)]


async def test_a_queued_check_goes_on_after_a_move(start, model, postgres, postgres_url):
    gateway = await start(CHECKED, store=postgres_url, checks=ON_WORKERS)
    answered = await gateway.chat(planted.QUESTION)
    await gateway.gateway.recorder.writer.flush()
    cotgate("store", "move", "--from", postgres_url, "--to", new := postgres.new_database())
    model.go.set()
    moved = await start(CHECKED, store=new, checks=ON_WORKERS)
    assert (await moved.record(answered))["findings"][0]["label"] == "load_bearing"


async def test_workers_wait_for_one_upstream_and_go_on_with_another(start, upstream, postgres_url):
    async with ScriptedUpstream() as other:
        config = {"store": postgres_url, "checks": ON_WORKERS | {"concurrency": 1}}
        config |= two_upstreams(upstream, other)
        gateway = await start(PROBING, plugins=[check(probing)], **config)
        stuck = [await gateway.chat(model="a") for _ in range(3)]
        free = await gateway.chat(model="b")
        upstream.answer = Script.json({}, 503)
        async with Gateway(gateway.gateway.loaded, worker_grace=0).running():
            assert await statuses(gateway, [free]) == ["done"]
            await until(lambda: len(upstream.requests) > len(stuck) + 3)
            upstream.answer = "Back."
            assert await statuses(gateway, stuck) == ["done"] * 3
