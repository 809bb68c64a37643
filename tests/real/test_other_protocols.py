"""The Responses and Messages SDKs against a real server get what chat gets."""

import pytest

from cotgate.testing import running_gateway
from tests.clients import CLIENTS, latest_record, streamed_and_plain

pytestmark = [pytest.mark.real_model, pytest.mark.timeout(900), pytest.mark.xdist_group("torch")]
BRIEFLY = {"temperature": 0, "chat_template_kwargs": {"enable_thinking": False}}


@streamed_and_plain
@pytest.mark.parametrize("protocol", ["responses", "messages"])
async def test_redacted_reply_in_each_protocol(server_url, model, protocol, stream):
    policy = [{"rules": {"redact": ["Paris"]}}]
    async with running_gateway(server_url, policy, record="all") as gateway:
        client = CLIENTS[protocol](gateway, stream=stream, model=model)
        heard = await client.say("What is the capital of France?", **BRIEFLY)
        usage = (await latest_record(gateway))["usage"]
    assert "[REDACTED]" in heard.text and "Paris" not in heard.text
    assert heard.usage == (usage["input_tokens"], usage["output_tokens"]) and not usage["estimated"]
