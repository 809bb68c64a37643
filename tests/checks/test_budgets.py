import pytest

from cotgate import CheckSettings, Finding
from cotgate.testing import Script
from tests.sample_plugins import check

PROBE = {"messages": [{"role": "user", "content": "probe"}], "max_tokens": 10}
LOGGED = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "answer": "4"}


async def endless(exchange, client):
    client.max_calls = 2
    await client.learn("topic", lambda learner: learner.complete(PROBE))
    while True:
        await client.complete(PROBE)


@pytest.mark.parametrize(
    ("answer", "reason"),
    [("ok", "out_of_budget"), (Script.json({}, 503), "probe_failed")],
    ids=["calls", "retries"],
)
async def test_max_calls_bounds_calls_and_retries_but_not_learning(start, upstream, answer, reason):
    upstream.answer = lambda _: answer if len(upstream.requests) > 1 else "learnt"
    gateway = await start(plugins=[check(endless)])
    finding = (await gateway.send("POST", "/cotgate/endless", LOGGED)).json
    assert (finding["reason"], finding["calls"], len(upstream.requests)) == (reason, 2, 3)


@pytest.mark.parametrize(("judge", "status"), [("m", 200), ("house", 200), ("dear", 403)])
async def test_key_names_only_its_own_or_the_policys_model_as_a_judge(start, judge, status):
    class Judged(CheckSettings):
        judge: str | None = None

    async def judged(exchange, client):
        return Finding(label="fine")

    gateway = await start(
        [{"judged": {"judge": "house"}}],
        plugins=[check(judged, settings=Judged, model_settings=("judge",))],
        keys=[{"name": "app", "key": "k", "models": ["m"]}],
    )
    body = LOGGED | {"judge": judge}
    answered = await gateway.send("POST", "/cotgate/judged", body, authorization="Bearer k")
    assert answered.status == status
