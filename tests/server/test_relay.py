import aiohttp
import pytest
import yarl

from cotgate.testing import Script
from tests.sample_plugins import COMMON


@pytest.mark.parametrize(
    ("method", "path", "raw"),
    [
        ("GET", "/v1/models", b""),
        ("GET", "/v1/models/org%2Fname?x=%20", b""),
        ("POST", "/v1/embeddings", b'{ "model": "e", "input": "a" }'),
        ("POST", "/v1/audio/transcriptions", b"\x00\xffnot json"),
        ("DELETE", "/v1/files/f1", b""),
    ],
)
async def test_other_routes_are_relayed_unchanged(gateway, upstream, method, path, raw):
    upstream.answer = Script([b"\x00one", b"two"], 201, "audio/wav", {"x-own": "1"})
    answered = await gateway.send(method, path, raw, authorization="Bearer theirs")
    (received,) = upstream.requests
    assert (received.method, received.path, received.raw) == (method, path, raw)
    assert received.headers["authorization"] == "Bearer theirs"
    assert (answered.status, answered.raw, answered.headers["x-own"]) == (201, b"\x00onetwo", "1")


async def test_aliases_are_listed_and_resolved(start, upstream):
    upstream.answer = Script.json({"data": [{"id": "real"}]})
    gateway = await start(models={"short": {"name": "real"}})
    listing = (await gateway.send("GET", "/v1/models")).json["data"]
    await gateway.send("POST", "/v1/embeddings", {"model": "short"})
    assert [model["id"] for model in listing] == ["real", "short"]
    assert upstream.requests[-1].body == {"model": "real"}


async def test_cut_relay_never_looks_whole(gateway, upstream):
    upstream.answer = Script([b"data: {}\n\n", 0.05], cut=True)
    assert (await gateway.send("POST", "/v1/completions", {})).chunks[-1]["error"]
    upstream.answer = Script([b"half", 0.05], content_type="audio/wav", cut=True)
    with pytest.raises(aiohttp.ClientPayloadError):
        await gateway.send("POST", "/v1/audio/speech", {})


@pytest.mark.parametrize(
    "path", ["/v1/completions", "/v1/responses/compact", "/v1/chat//completions"]
)
async def test_no_route_goes_round_a_blocking_stage(start, upstream, path):
    gateway = await start(["hide"], plugins=COMMON)
    answered = await gateway.send("POST", path, {"model": "m"})
    assert (answered.status, answered.json["error"]["code"]) == (403, "policy_violation")
    assert not upstream.requests
    assert (await gateway.send("GET", "/v1/models")).status == 200


async def test_path_cannot_climb_out_of_the_base_url(gateway, upstream):
    url = yarl.URL(f"{gateway.url}/v1/%2e%2e/metrics", encoded=True)
    async with gateway.session.get(url) as response:
        assert response.status == 404
    assert not upstream.requests


async def test_health_routes_need_no_key(start):
    gateway = await start(keys=[{"name": "a", "key": "k"}])
    for path in ("/healthz", "/readyz"):
        assert (await gateway.send("GET", path)).json["status"] == "ok"
