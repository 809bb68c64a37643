import pytest

from cotgate.testing import Script


@pytest.fixture
async def ask(start, upstream):
    """Sends one request under a disclosure policy, and gives the reply with its finding."""
    gateways = {}

    async def ask_once(said, policy=None, *, finish="stop", reasoning="", question="Hi", **fields):
        if repr(policy) not in gateways:
            gateways[repr(policy)] = await start([{"disclosure": policy or {}}], record="all")
        gateway = gateways[repr(policy)]
        saying = lambda body: Script.saying(body, said, reasoning, finish)  # noqa: E731
        upstream.answer = said if callable(said) or isinstance(said, Script) else saying
        reply = await gateway.chat(question, **fields)

        async def finding():
            return (await gateway.record(reply))["findings"][0]

        reply.finding, reply.gateway = finding, gateway
        return reply

    return ask_once
