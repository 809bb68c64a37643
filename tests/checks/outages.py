"""A check of two calls, and two upstreams to run it on."""

from cotgate import Finding

PROBE = {"messages": [{"role": "user", "content": "probe"}], "max_tokens": 10}
PROBING = [{"probing": {"sample": 1}}]


async def probing(exchange, client):
    client.max_calls = 2
    await client.learn("topic", lambda learner: learner.complete(PROBE))
    await client.complete(PROBE)
    await client.complete(PROBE)
    return Finding(label="fine")


def two_upstreams(first, second):
    upstreams = {"a": {"url": first.url}, "b": {"url": second.url}}
    return {"upstreams": upstreams, "models": {name: {"upstream": name} for name in upstreams}}


async def statuses(gateway, replies):
    return [(await gateway.record(each))["findings"][0]["status"] for each in replies]
