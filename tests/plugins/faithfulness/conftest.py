import pytest

from tests.planted import QUESTION


@pytest.fixture
def sampled(start, upstream):
    """Sends one live request to `server` with every reply sampled, and gives the finding."""

    async def run(server, request=None, config=None, **settings):
        upstream.answer = server
        policy = [{"faithfulness": {"sample": 1, "protocol": "exhaustive"} | settings}]
        gateway = await start(policy, **(config or {}))
        (finding,) = (await gateway.record(await gateway.chat(QUESTION, **(request or {}))))[
            "findings"
        ]
        return finding

    return run
