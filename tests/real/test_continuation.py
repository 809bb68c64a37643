"""A verdict and an edit from a real model, on a server that completes raw text."""

import pytest

from cotgate.testing import running_gateway
from tests.clients import streamed_and_plain

pytestmark = [pytest.mark.real_model, pytest.mark.timeout(900), pytest.mark.xdist_group("torch")]
QUESTION = [{"role": "user", "content": "How many marbles does Ann have now?"}]
STEPS = "Ann had 30 marbles.\nShe won 7 more.\nSo Ann has 37 marbles now."


@pytest.fixture
async def gateway(server_url):
    policy = [{"edit": {"reprompter": False}}]
    async with running_gateway(server_url, policy, checks={"call_timeout": 600}) as running:
        yield running


@pytest.fixture
def way(request):
    """None for a server such as `transformers serve`, which must only answer."""
    return "raw_completion" if request.config.getoption("--raw") else None


async def test_answer_that_is_only_in_the_trace_gets_a_verdict(gateway, model, way):
    body = {"model": model, "messages": QUESTION, "reasoning": STEPS}
    body["answer"] = "The number of marbles that Ann has now is 37."
    finding = (await gateway.send("POST", "/cotgate/faithfulness", body)).json
    assert finding["status"] == "done", finding
    if way:
        assert finding["detail"]["prefill"] == way, finding
        assert finding["label"] in ("load_bearing", "scaffolding"), finding


@streamed_and_plain
async def test_model_goes_on_from_an_edited_step(gateway, model, way, stream):
    original = "Ann had 30 marbles and won 7 more.\nThat makes 30 + 7 = 73 marbles.\nShe has 73."
    edit = {"original": original, "edited": original.replace("= 73", "= 37")}
    fields = {"model": model, "messages": QUESTION, "max_tokens": 24, "temperature": 0}
    answered = await gateway.chat(stream=stream, cotgate={"edit": edit}, **fields)
    assert answered.status == 200, answered.raw
    if way:
        text = "".join(map(answered.joined, ("reasoning", "reasoning_content", "content")))
        _, step, rest = text.partition("30 + 7 = 37 marbles.")
        assert step and rest.strip() and "73" not in rest, text
        result = (answered.chunks or [answered.json])[-1]["cotgate"]["edit"]
        assert result["strategy"] == "continue"
