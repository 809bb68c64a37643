import asyncio
import json
import signal

import aiohttp
import jsonschema
import pytest
from ruamel.yaml import YAML

from cotgate import Finding
from cotgate.policy.json_schema import config_schema
from cotgate.policy.registry import Registry
from cotgate.testing import DONE, RunningGateway, Script, chunk
from tests.clients import request_in, streamed_and_plain, until
from tests.processes import ROOT, cotgate, serving
from tests.sample_plugins import check
from tests.stores import everything_in, execute


@streamed_and_plain
@pytest.mark.parametrize(
    ("stage", "settings", "actions"),
    [
        ("rules", {"deny": ["Hi"]}, ["refused"]),
        ("rules", {"deny": ["Yes"]}, ["refused"]),
        ("rules", {"redact": ["Yes"]}, ["redacted", "changed_reply"]),
        ("rules", {"deny": ["No"]}, ["passed"]),
        ("reasoning", {"show": False}, ["hid", "changed_reply"]),
        ("beliefs", {"hypotheses": ["a", "b"], "invalid": "refuse"}, ["refused"]),
    ],
)
async def test_shadow_records_and_changes_nothing(
    start, upstream, stream, stage, settings, actions
):
    upstream.answer = script = Script.saying({"stream": stream}, ["Y", "es."], "Hm.")
    gateway = await start([{stage: settings | {"shadow": True}}])
    answered = await gateway.chat(stream=stream)
    assert answered.raw == b"".join(script.pieces)
    decisions = (await gateway.record(answered))["decisions"]
    assert [(each["action"], each["shadow"]) for each in decisions] == [(a, True) for a in actions]
    assert (await gateway.send("POST", "/v1/embeddings", {"model": "m"})).status == 200


async def test_gate_in_shadow_holds_nothing(start):
    delivered = asyncio.Event()

    async def slow(exchange, client):
        await delivered.wait()
        return Finding(label="fine")

    gate = {"slow": {"mode": "gate", "reject": "fine", "shadow": True}}
    gateway = await start([gate], plugins=[check(slow)])
    answered = await gateway.chat()
    delivered.set()
    (finding,) = (await gateway.record(answered))["findings"]
    assert (answered.joined(), finding["action"]) == ("Hello.", "would_reject")


@pytest.mark.outside
@pytest.mark.parametrize("workers", [1, 2])
async def test_reload_drops_no_stream_and_survives_a_bad_file(upstream, tmp_path, workers):
    file, go = tmp_path / "c.yaml", asyncio.Event()

    def write(word):
        policies = {"default": [{"rules": {"redact": [word]}}]}
        file.write_text(
            json.dumps(
                {"version": 1, "upstreams": {"u": {"url": upstream.url}}, "policies": policies}
            )
        )

    async def logged(words, times):
        while process.log.read_text().count(words) < times * workers:
            await asyncio.sleep(0.05)

    write("old")
    slow = Script([chunk({"content": "old "}), go, chunk({"content": "old new"}, "stop"), DONE])
    upstream.answer = lambda body: slow if body.get("stream") else "old new"
    with serving(f"--config={file}", f"--workers={workers}", cwd=tmp_path) as process:
        async with aiohttp.ClientSession() as session:
            gateway = RunningGateway(process.url, session, None)
            open_stream = asyncio.create_task(gateway.chat(stream=True))
            while not upstream.requests:
                await asyncio.sleep(0.05)
            while process.log.read_text().count("reloaded") < workers:
                process.send_signal(signal.SIGHUP)  # A worker that is still starting ignores it.
                await asyncio.sleep(1)
            reloads = process.log.read_text().count("reloaded")
            write("new")
            while (after := await gateway.chat()).joined() != "old [REDACTED]":
                await asyncio.sleep(0.05)
            await until(lambda: process.log.read_text().count("reloaded") >= reloads + workers)
            file.write_text("version: 1\nupstreams: [")
            await logged("old config stays in force", 1)
            assert (await gateway.chat()).joined() == "old [REDACTED]"
            go.set()
            assert (await open_stream).joined() == "[REDACTED] [REDACTED] new"
            store = f"sqlite:///{tmp_path}/cotgate.db"
            # Another worker may be the one that is asked for a record.
            for answered in (await open_stream, after):
                row = (answered.headers["x-cotgate-exchange-id"],)
                await until(lambda row=row: row in execute(store, "SELECT id FROM exchanges"))
            records = [await gateway.record(answered) for answered in (await open_stream, after)]
            assert records[0]["policy_version"] != records[1]["policy_version"]


async def test_records_are_deleted_by_key_or_user_with_all_their_text(start, upstream, store):
    ended = asyncio.Event()

    async def slow(exchange, client):
        await ended.wait()
        return Finding(label="fine", detail={"quote": exchange.request.messages[0].text})

    keys = [{"name": name, "key": name} for name in ("a", "b")]
    config = {"keys": keys, "admin_key": "admin", "store": store}
    gateway = await start([{"slow": {"sample": 1}}], plugins=[check(slow)], **config)
    for key, protocol, fields in (
        ("a", "chat", {"user": "eve"}),
        ("b", "messages", {"metadata": {"user_id": "eve"}}),
    ):
        await gateway.send("POST", *request_in(protocol, "Private", **fields), x_api_key=key)
    kept = await gateway.chat("Public", "b", user="joe")
    route = "/cotgate/exchanges?user=eve"
    assert (await gateway.send("DELETE", route, x_api_key="a")).status == 403
    assert (await gateway.send("DELETE", "/cotgate/exchanges", x_api_key="admin")).status == 400
    assert (await gateway.send("DELETE", route, x_api_key="admin")).json["deleted"] == 2
    ended.set()
    await gateway.record(kept, "b")
    stored = everything_in(store)
    assert (b"Private" in stored, b"Public" in stored) == (False, True)
    assert "Exchanges deleted: 1\n" in cotgate("delete", "--key=b", "--store", store).stdout


def test_published_schema_is_current_and_fits_the_policies():
    schema = json.loads((ROOT / "docs/config.schema.json").read_text())
    assert schema == config_schema(Registry()), "cotgate schema > docs/config.schema.json"
    for file in (ROOT / "policies").glob("*.yaml"):
        config = YAML(typ="safe").load(file)
        jsonschema.validate(config, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(config | {"policies": {"p": [{"rules": {"denny": []}}]}}, schema)
