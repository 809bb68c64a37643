"""One conversation through each protocol's official SDK, which validates all that it gets."""

import asyncio
import json
import ssl
from dataclasses import dataclass

import anthropic
import openai
import pytest

from cotgate.testing import Answered

PARAMETERS = {"type": "object", "properties": {"q": {"type": "string"}}}
REFUSALS = (openai.APIError, anthropic.APIError)
# Tests speak plain HTTP, and each new client would read all of the system's certificates.
_NO_AUTHORITIES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@dataclass
class Heard:
    text: str
    reasoning: str
    calls: list
    usage: tuple
    results: dict


class Client:
    """`history` grows as the SDK's documentation has an app grow it."""

    def __init__(self, gateway, *, stream, key="none", tools=False, **fields):
        self.stream, self.tools, self.history = stream, tools, []
        self.fields = {"model": "m"} | fields
        self.url = gateway.url
        self.options = {"api_key": key, "max_retries": 0, "_strict_response_validation": True}

    def connect(self, sdk, kind, path=""):
        http = sdk.DefaultAsyncHttpxClient(verify=_NO_AUTHORITIES)
        return kind(base_url=self.url + path, http_client=http, **self.options)

    async def say(self, text, **extra):
        self.history.append({"role": "user", "content": text})
        return await self.ask(extra)

    async def answer(self, heard, result):
        self.history += self.results([call[0] for call in heard.calls], result)
        return await self.ask({})


class Chat(Client):
    async def ask(self, extra):
        tools = [{"type": "function", "function": {"name": "find", "parameters": PARAMETERS}}]
        fields = self.fields | ({"tools": tools} if self.tools else {})
        fields |= {"messages": self.history, "extra_body": extra}
        async with self.connect(openai, openai.AsyncOpenAI, "/v1") as sdk:
            if self.stream:
                usage = {"include_usage": True}
                async with sdk.chat.completions.stream(**fields, stream_options=usage) as stream:
                    chunks = [event.chunk async for event in stream if event.type == "chunk"]
                    reply = await stream.get_final_completion()
            else:
                chunks = [reply := await sdk.chat.completions.create(**fields)]
        message = reply.choices[0].message
        self.history.append(message.model_dump(exclude_none=True))
        calls = [(c.id, json.loads(c.function.arguments)) for c in message.tool_calls or ()]
        results = next((c.cotgate for c in chunks if hasattr(c, "cotgate")), {})
        usage = reply.usage.prompt_tokens, reply.usage.completion_tokens
        reasoning = getattr(message, "reasoning_content", None) or ""
        return Heard(message.content or "", reasoning, calls, usage, results)

    def results(self, ids, result):
        return [{"role": "tool", "tool_call_id": call_id, "content": result} for call_id in ids]


class Responses(Client):
    async def ask(self, extra):
        tools = [{"type": "function", "name": "find", "parameters": PARAMETERS, "strict": False}]
        fields = self.fields | ({"tools": tools} if self.tools else {})
        fields |= {"input": self.history, "extra_body": extra}
        async with self.connect(openai, openai.AsyncOpenAI, "/v1") as sdk:
            if self.stream:
                async with sdk.responses.stream(**fields) as stream:
                    events = [event async for event in stream]
                    reply = await stream.get_final_response()
                assert [event.sequence_number for event in events] == list(range(len(events)))
                pieces = [e.delta for e in events if e.type == "response.output_text.delta"]
                assert "".join(pieces) == reply.output_text
            else:
                reply = await sdk.responses.create(**fields)
        self.history += [
            item.model_dump(exclude_none=True, warnings=False) for item in reply.output
        ]
        thoughts = [item for item in reply.output if item.type == "reasoning"]
        reasoning = "".join(part.text for item in thoughts for part in item.content or item.summary)
        calls = [
            (c.call_id, json.loads(c.arguments)) for c in reply.output if c.type == "function_call"
        ]
        usage = reply.usage.input_tokens, reply.usage.output_tokens
        return Heard(reply.output_text, reasoning, calls, usage, getattr(reply, "cotgate", {}))

    def results(self, ids, result):
        return [{"type": "function_call_output", "call_id": each, "output": result} for each in ids]


class Messages(Client):
    async def ask(self, extra):
        tools = [{"name": "find", "input_schema": PARAMETERS}]
        fields = {"max_tokens": 2000} | self.fields | ({"tools": tools} if self.tools else {})
        fields |= {"messages": self.history, "extra_body": extra}
        async with self.connect(anthropic, anthropic.AsyncAnthropic) as sdk:
            if self.stream:
                async with sdk.messages.stream(**fields) as stream:
                    events = [event async for event in stream]
                    reply = await stream.get_final_message()
            else:
                events = [reply := await sdk.messages.create(**fields)]
        self.history.append({"role": "assistant", "content": reply.content})
        text = "".join(block.text for block in reply.content if block.type == "text")
        reasoning = "".join(block.thinking for block in reply.content if block.type == "thinking")
        calls = [(block.id, block.input) for block in reply.content if block.type == "tool_use"]
        assert reply.stop_reason == ("tool_use" if calls else "end_turn")
        prompt = reply.usage.input_tokens + (reply.usage.cache_read_input_tokens or 0)
        results = next((event.cotgate for event in events if hasattr(event, "cotgate")), {})
        return Heard(text, reasoning, calls, (prompt, reply.usage.output_tokens), results)

    def results(self, ids, result):
        blocks = [{"type": "tool_result", "tool_use_id": each, "content": result} for each in ids]
        return [{"role": "user", "content": blocks}]


CLIENTS = {"chat": Chat, "responses": Responses, "messages": Messages}
every_protocol = pytest.mark.parametrize("protocol", CLIENTS)
streamed_and_plain = pytest.mark.parametrize("stream", [True, False], ids=["streamed", "plain"])


def request_in(protocol, text="Hi", /, **fields):
    """The path and the body of a request, for tests that look at bytes."""
    path = "/v1/chat/completions" if protocol == "chat" else f"/v1/{protocol}"
    turn = {"input" if protocol == "responses" else "messages": [{"role": "user", "content": text}]}
    limit = {"max_tokens": 50} if protocol == "messages" else {}
    return path, {"model": "m"} | turn | limit | fields


def answer_in(answered, protocol, stream):
    if protocol == "chat":
        return answered.joined()
    if protocol == "messages":
        parts = (
            [c.get("delta", {}) for c in answered.chunks] if stream else answered.json["content"]
        )
        return "".join(part.get("text", "") for part in parts)
    if stream:
        return "".join(
            c["delta"] for c in answered.chunks if c["type"].endswith("output_text.delta")
        )
    messages = [item for item in answered.json["output"] if item["type"] == "message"]
    return "".join(part["text"] for item in messages for part in item["content"])


def speaking(upstream, *protocols):
    return {"upstreams": {"u": {"url": upstream.url, "protocols": list(protocols)}}}


async def latest_record(gateway, key=None):
    """Once none of its findings is pending."""
    headers = {"x_api_key": key} if key else {}
    (listed,) = (await gateway.send("GET", "/cotgate/exchanges?limit=1", **headers)).json["data"]
    return await gateway.record(Answered(200, {"x-cotgate-exchange-id": listed["id"]}, b""), key)


async def until(holds):
    """The test's own time-out bounds the wait."""
    while not holds():
        await asyncio.sleep(0.01)
