"""The real programs, started from what the chart renders and from compose.yaml."""

import asyncio
import contextlib
import re
import subprocess
import sys

import psycopg
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests import planted
from tests.deploy.chart import read_yaml, render
from tests.deploy.containers import Container, from_pod, secrets_in
from tests.processes import ROOT

KEYS = {"COTGATE_ADMIN_KEY": "for-the-admin", "COTGATE_APP_KEY": "for-the-app"}
METRICS_KEY = {"COTGATE_METRICS_KEY": "for-prometheus"}


async def passes_its_probes(client, pod):
    (container,) = pod["spec"]["containers"]
    for kind in ("startup", "readiness", "liveness"):
        probe = container[f"{kind}Probe"]["httpGet"]
        assert probe["port"] == container["ports"][0]["name"]
        assert (await client.send("GET", probe["path"])).status == 200


async def metric(client, name):
    assert (await client.send("GET", "/metrics")).status == 401
    scraped = await client.send("GET", "/metrics", authorization="Bearer for-prometheus")
    families = text_string_to_metric_families(scraped.raw.decode())
    return sum(s.value for family in families for s in family.samples if s.name == name)


async def until_metric(client, name, value):
    async with asyncio.timeout(30):
        while await metric(client, name) != value:
            await asyncio.sleep(0.1)


@pytest.mark.outside
async def test_default_values_serve_with_generated_keys_and_keep_records(tmp_path, upstream):
    release = render()
    hosts = {"http://prod-cotgate-vllm:8000/v1": upstream.url}
    container = from_pod(release, "gateway", tmp_path, {}, hosts)
    admin, app = map(secrets_in(release)["prod-cotgate-keys"].get, KEYS)
    async with container.serving() as gateway:
        await passes_its_probes(gateway, release.pod())
        assert (await gateway.chat()).status == 401
        scraper = secrets_in(release)["prod-cotgate-keys"]["COTGATE_METRICS_KEY"]
        assert (await gateway.send("GET", "/metrics", x_api_key=scraper)).status == 200
        answered = await gateway.chat(key=app, stream=True)
        assert answered.joined() == "Hello."
        assert (await gateway.record(answered, key=admin))["key"] == "app"
    assert (container.folder / "data/cotgate.db").stat().st_size
    assert admin != app and admin not in container.log and app not in container.log


async def test_migration_gateway_and_worker_make_a_finding(
    tmp_path, upstream, postgres_url, redis_server
):
    upstream.answer = planted.Server(planted.computes)
    policies = {"default": [{"faithfulness": {"sample": 1}}]}
    release = render(
        {
            "config": {"upstreams": {"main": {"url": upstream.url}}, "policies": policies},
            "keys": {"existingSecret": "keys", "app": {"rpm": 2}},
            "postgres": {"existingSecret": "database", "key": "uri"},
            "redis": {"existingSecret": "redis"},
            "gateway": {"replicas": 2},
            "worker": {"enabled": True},
            "serviceMonitor": {"enabled": True},
        }
    )
    secrets = {"database": {"uri": postgres_url}, "redis": {"url": redis_server.url}}
    secrets["keys"] = KEYS | METRICS_KEY
    (endpoint,) = release.find("ServiceMonitor")["spec"]["endpoints"]
    credentials = endpoint["authorization"]["credentials"]
    assert secrets[credentials["name"]][credentials["key"]] == "for-prometheus"
    job = from_pod(release, "migration", tmp_path, secrets, {})
    assert await asyncio.to_thread(job.start().wait) == 0, job.log
    with psycopg.connect(postgres_url) as connection:
        assert connection.execute("SELECT count(*) FROM exchanges").fetchone() == (0,)

    async with contextlib.AsyncExitStack() as stack:

        def start(component, folder):
            container = from_pod(release, component, tmp_path / folder, secrets, {})
            return stack.enter_async_context(container.serving())

        first, second = await asyncio.gather(start("gateway", "1"), start("gateway", "2"))
        answered = await first.chat(planted.QUESTION, key="for-the-app")
        await until_metric(second, "cotgate_checks_waiting", 1)
        worker = await start("worker", "3")
        await passes_its_probes(worker, release.pod("worker"))
        (finding,) = (await second.record(answered, key="for-the-admin"))["findings"]
        assert finding["label"] == "load_bearing"
        await until_metric(worker, "cotgate_findings_total", 1)
        assert [(await g.chat(key="for-the-app")).status for g in (second, first)] == [200, 429]


def from_compose(name, folder, variables, hosts):
    service = read_yaml((ROOT / "compose.yaml").read_text())["services"][name]

    def value_of(found):
        return variables[found[1]] if found[2] == "?" else variables.get(found[1], found[3])

    env = {
        k: re.sub(r"\$\{(\w+):(.)(.*)\}", value_of, v) for k, v in service["environment"].items()
    }
    ((source, target, _),) = (volume.split(":") for volume in service["volumes"])
    files = {f"{target}/{file.name}": file.read_text() for file in (ROOT / source).iterdir()}
    mounts = [target, *service["tmpfs"]]
    container = Container(folder / name, service["command"], env, files, mounts, 8400, hosts)
    (grace,) = re.findall(r"--grace=(\d+)", " ".join(service["command"]))
    assert int(service["stop_grace_period"].removesuffix("s")) > int(grace) + 30
    return container, [
        sys.executable,
        *map(container.localised, service["healthcheck"]["test"][2:]),
    ]


async def test_compose_services_make_a_finding(tmp_path, upstream, postgres_url, redis_server):
    upstream.answer = planted.Server(planted.computes)
    hosts = {
        "postgresql://cotgate@postgres/cotgate": postgres_url,
        "redis://redis": redis_server.url,
        "http://host.docker.internal:8000/v1": upstream.url,
        "sample: 0.05": "sample: 1",
    }
    variables = KEYS | METRICS_KEY | {"POSTGRES_PASSWORD": "unchecked"}
    services = [from_compose(name, tmp_path, variables, hosts) for name in ("gateway", "worker")]
    assert subprocess.run(services[0][1], capture_output=True, check=False).returncode
    async with contextlib.AsyncExitStack() as stack:
        starts = (stack.enter_async_context(container.serving()) for container, _ in services)
        gateway, worker = await asyncio.gather(*starts)
        for _, healthcheck in services:
            subprocess.run(healthcheck, check=True)
        answered = await gateway.chat(planted.QUESTION, key="for-the-app")
        (finding,) = (await gateway.record(answered, key="for-the-admin"))["findings"]
        assert finding["label"] == "load_bearing"
        await until_metric(worker, "cotgate_findings_total", 1)
