import pytest

from cotgate.access.authentication import Authenticator
from cotgate.config.schema import Config
from cotgate.errors import ConfigError, GatewayError
from cotgate.testing import Script
from tests.sample_plugins import COMMON

KEYS = [
    {"name": "ann", "key": "ann-key", "models": ["m"], "policy": "private"},
    {"name": "bob", "key": "bob-key"},
]
RECORDS = "/cotgate/exchanges"


def authenticator(host, upstream=None, **settings):
    upstreams = {"u": {"url": "http://127.0.0.1:1", **(upstream or {})}}
    return Authenticator(Config(version=1, upstreams=upstreams, **settings), host)


@pytest.fixture
async def keyed(start):
    policies = {"private": ["hide", {"faithfulness": {"sample": 1, "max_steps": 5}}]}
    return await start(keys=KEYS, admin_key="admin-key", policies=policies, plugins=COMMON)


async def test_client_credential_is_passed_on_unless_the_upstream_has_its_own(start, upstream):
    await (await start()).chat(key="theirs")
    await (await start(upstreams={"u": {"url": upstream.url, "api_key": "ours"}})).chat(
        key="theirs"
    )
    sent = [request.headers["authorization"] for request in upstream.requests]
    assert sent == ["Bearer theirs", "Bearer ours"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "rebound.example"}, 403),
        ({"origin": "https://page.example"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": "http://localhost:3000"}, 200),
        ({"host": "[::1]:8400"}, 200),
        ({"host": "gateway.internal", "origin": "https://app.example"}, 200),
    ],
)
async def test_open_loopback_gateway_checks_host_and_origin(start, headers, status):
    allowed = {"allowed_hosts": ["gateway.internal"], "allowed_origins": ["https://app.example"]}
    gateway = await start(**allowed)
    assert (await gateway.send("GET", RECORDS, **headers)).status == status
    assert (await gateway.send("POST", "/v1/chat/completions", {}, **headers)).status == status


def test_off_loopback_records_need_the_admin_key():
    public = authenticator("0.0.0.0", admin_key="admin")
    assert public.identify({b"authorization": b"Bearer admin"}).record_owner() is None
    for closed in (public, authenticator("0.0.0.0")):
        with pytest.raises(GatewayError, match="admin_key"):
            closed.identify({b"authorization": b"Bearer other"}).record_owner()


def test_off_loopback_an_upstream_key_is_not_lent_to_strangers_by_accident():
    with pytest.raises(ConfigError, match="allow_anonymous"):
        authenticator("0.0.0.0", {"api_key": "k"})
    assert authenticator("0.0.0.0", {"api_key": "k"}, allow_anonymous=True).identify({}).key is None


async def test_keys_are_required_and_never_travel_upstream(keyed, upstream):
    assert [(await keyed.chat(key=key)).status for key in (None, "wrong")] == [401, 401]
    assert (await keyed.chat(key="ann-key", model="other")).status == 403
    assert (await keyed.send("POST", "/v1/chat/completions", {}, x_api_key="bob-key")).status == 200
    assert (await keyed.send("GET", "/v1/files", authorization="Bearer bob-key")).status == 403
    (received,) = upstream.requests
    assert "bob-key" not in str(received.headers)


async def test_with_keys_only_the_probes_are_open_and_the_metrics_key_opens_one_route(start):
    gateway = await start(keys=KEYS[1:], admin_key="admin-key", metrics_key="scraper")

    async def status(method, path, key="wrong"):
        return (await gateway.send(method, path, authorization=f"Bearer {key}")).status

    keys = ("wrong", "bob-key", "scraper", "admin-key")
    assert [await status("GET", "/metrics", key) for key in keys] == [401, 403, 200, 200]
    assert [await status("GET", path) for path in ("/healthz", "/readyz")] == [200, 200]
    for method, path in [
        ("HEAD", "/metrics"),
        ("GET", "/v1/models"),
        ("OPTIONS", "/v1/chat/completions"),
        ("POST", "/v1/chat/completions"),
        ("POST", "/v1/messages/count_tokens"),
        ("GET", RECORDS),
        ("POST", "/cotgate/faithfulness"),
        ("POST", "/cotgate/beliefs/outcomes"),
        ("GET", "/console"),
        ("POST", "/console/api/steps"),
    ]:
        assert await status(method, path, "wrong" if method == "HEAD" else "scraper") == 401, path
    assert (await gateway.send("POST", "/console/sign-in", b"key=scraper")).status == 401


async def test_key_reads_only_what_was_delivered_to_it(keyed, upstream):
    upstream.answer = lambda body: Script.saying(body, "Answer: 4", reasoning="Secret. Plan.")
    answered = await keyed.chat(key="ann-key")
    own, whole = [await keyed.record(answered, key) for key in ("ann-key", "admin-key")]
    assert own["reply"]["choices"][0]["text"] == "Answer: 4"
    assert own["findings"][0]["status"] == whole["findings"][0]["status"] != "pending"
    assert "Secret" not in str(own)
    assert whole["attempts"][0]["reply"]["choices"][0]["reasoning"] == "Secret. Plan."
    as_bob = {"authorization": "Bearer bob-key"}
    assert (await keyed.send("GET", f"{RECORDS}/{own['id']}", **as_bob)).status == 404
    assert (await keyed.send("GET", RECORDS, **as_bob)).json["data"] == []


async def test_key_may_only_lower_budgets_and_gets_no_evidence_past_its_policy(keyed):
    body = {"model": "m", "messages": [{"role": "user"}], "reasoning": "A. B.", "answer": "4"}
    raised, lowered = [
        await keyed.send("POST", "/cotgate/faithfulness", body | limit, x_api_key="ann-key")
        for limit in ({"max_steps": 6}, {"max_steps": 4})
    ]
    assert (raised.status, lowered.status) == (400, 200)
    assert lowered.json["calls"] > 0
    assert "probes" not in lowered.json["detail"]


async def test_only_the_admin_may_send_patterns_or_name_a_local_model(start):
    gateway = await start(admin_key="admin-key")
    body = {"model": "m", "messages": [{}], "answer": "4", "decision": {"n": {"pattern": "4"}}}
    route = "/cotgate/faithfulness"
    assert (await gateway.send("POST", route, body)).status == 403
    assert (await gateway.send("POST", route, body, x_api_key="admin-key")).status == 200
