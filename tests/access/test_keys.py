import asyncio
import json

import pytest

from tests.clients import every_protocol, request_in
from tests.processes import cotgate


async def until(ask, status):
    while (answered := await ask()).status != status:
        await asyncio.sleep(0.05)
    return answered


async def test_stored_key_from_making_to_revoking(start, upstream, tmp_path):
    store = tmp_path / "s.db"
    gateway = await start(store=f"sqlite:///{store}", record="all")

    def keys(*arguments):
        return asyncio.to_thread(cotgate, "keys", *arguments, "--store", store)

    secret = (await keys("create", "ann", "--model=m", "--budget-tokens=900")).stdout.strip()
    await until(gateway.chat, 401)
    path, body = request_in("chat")
    answered = await gateway.send(
        "POST", f"{path}?key={secret}", body, x_api_key=secret, x_goog_api_key=secret
    )
    usage = (await gateway.record(answered, secret))["usage"]
    assert (await gateway.chat(key=secret, model="other")).status == 403
    (listed,) = json.loads((await keys("list", "--json")).stdout)
    assert (listed["status"], listed["tokens"]) == (
        "active",
        usage["input_tokens"] + usage["output_tokens"],
    )
    assert (await keys("revoke", "ann")).returncode == 0
    await until(lambda: gateway.chat(key=secret), 401)
    assert (await gateway.chat()).status == 401
    assert "revoked" in (await keys("list")).stdout
    assert "already has" in (await keys("create", "ann")).stderr
    assert secret not in str([(request.path, request.headers) for request in upstream.requests])
    assert not any(secret.encode() in file.read_bytes() for file in tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["create", "a", "--rpm=0"], '"rpm" should be greater than 0'),
        (["create", "a", "--per=day"], 'needs "tokens" or "money"'),
        (["create", "a", "--expires=2020-01-01"], "in the past"),
        (["create", "a", "--policy=strict"], "needs --config"),
    ],
)
def test_mistakes_are_named(tmp_path, arguments, cause):
    ran = cotgate("keys", *arguments, cwd=tmp_path)
    assert (ran.returncode, cause in ran.stderr) == (2, True), ran.stderr


async def test_key_expires(start):
    keys = [{"name": day, "key": day, "expires": day} for day in ("2020-01-01", "2999-01-01")]
    gateway = await start(keys=keys)
    assert (await gateway.chat(key="2020-01-01")).json["error"]["code"] == "key_expired"
    assert (await gateway.chat(key="2999-01-01")).status == 200


@every_protocol
async def test_no_field_reaches_another_model(start, upstream, protocol):
    gateway = await start(keys=[{"name": "a", "key": "k", "models": ["m"]}])
    for fields in ({"Model": "big"}, {"models": ["big"]}, {"fallbacks": [{"model": "big"}]}):
        answered = await gateway.send("POST", *request_in(protocol, **fields), x_api_key="k")
        assert answered.status in (400, 403)
    path, body = request_in(protocol)
    for route in (path, "/v1/embeddings"):
        for name in ("model", r"mod\u0065l"):
            raw = f'{{"{name}": "big", {json.dumps(body)[1:]}'.encode()
            await gateway.send("POST", route, raw, x_api_key="k")
    assert [b"big" in request.raw for request in upstream.requests] == [False] * 4
