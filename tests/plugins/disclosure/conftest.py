import pytest

from cotgate.testing import Script


@pytest.fixture
async def ask(start, upstream):
    """Sends one request under a disclosure policy, and gives the reply with its finding.

    A fixed text can't act as a judge too, so it has only the `numbers` gate unless told otherwise.
    """
    gateways = {}

    async def ask_once(said, policy=None, *, finish="stop", reasoning="", question="Hi", **fields):
        policy = ({} if callable(said) else {"gates": "numbers"}) | (policy or {})
        if repr(policy) not in gateways:
            gateways[repr(policy)] = await start([{"disclosure": policy}], record="all")
        gateway = gateways[repr(policy)]
        saying = lambda body: Script.saying(body, said, reasoning, finish)  # noqa: E731
        upstream.answer = said if callable(said) or isinstance(said, Script) else saying
        reply = await gateway.chat(question, **fields)

        async def finding():
            return (await gateway.record(reply))["findings"][0]

        reply.finding, reply.gateway = finding, gateway
        return reply

    return ask_once
