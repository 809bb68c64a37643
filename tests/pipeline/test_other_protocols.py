"""The events, chain and joiner carry Anthropic's and the Responses API's streams as they are."""

import json

import pytest

from cotgate import (
    Attempt,
    Exchange,
    Finish,
    Flow,
    GatewayError,
    Opaque,
    Phase,
    Reasoning,
    Request,
    Text,
    Tokens,
    Usage,
)
from cotgate.pipeline.chain import Link, run_chain
from cotgate.pipeline.events import Frame
from cotgate.pipeline.frames import FrameJoiner
from cotgate.pipeline.reply import ReplyBuilder
from tests.plugins import hide, hold, watch


def delta(index, **fields):
    return {"type": "content_block_delta", "index": index, "delta": fields}


MESSAGES = [
    ({"type": "message_start", "message": {"id": "msg_1"}}, [Opaque()]),
    (
        {"type": "content_block_start", "index": 0, "content_block": {"type": "thinking"}},
        [Reasoning("", summary=True)],
    ),
    (delta(0, type="thinking_delta", thinking="Two and "), [Reasoning("Two and ", summary=True)]),
    (delta(0, type="thinking_delta", thinking="two."), [Reasoning("two.", summary=True)]),
    (delta(0, type="signature_delta", signature="EqQB+/="), [Reasoning("", signature="EqQB+/=")]),
    ({"type": "content_block_stop", "index": 0}, [Reasoning("")]),
    ({"type": "ping"}, [Opaque()]),
    (delta(1, type="text_delta", text="4"), [Text("4", block=1)]),
    (
        {
            "type": "message_delta",
            "delta": {"stop_reason": "end_turn"},
            "usage": {"output_tokens": 9},
        },
        [Finish("stop"), Usage(Tokens(output_tokens=9))],
    ),
    ({"type": "message_stop"}, [Opaque()]),
]
RESPONSES = [
    ({"type": "response.created"}, [Opaque()]),
    (
        {
            "type": "response.reasoning_summary_text.delta",
            "output_index": 0,
            "delta": "Two and two.",
        },
        [Reasoning("Two and two.", summary=True)],
    ),
    (
        {"type": "response.output_item.done", "item": {"encrypted_content": "EqQB+/="}},
        [Reasoning("", signature="EqQB+/=")],
    ),
    ({"type": "response.output_text.delta", "output_index": 1, "delta": "4"}, [Text("4", block=1)]),
    ({"type": "response.completed"}, [Finish("stop"), Usage(Tokens(output_tokens=9))]),
]
protocols = pytest.mark.parametrize("stream", [MESSAGES, RESPONSES], ids=["messages", "responses"])


def wire(data):
    return f"event: {data['type']}\ndata: {json.dumps(data)}\n\n".encode()


async def carry(stream, *stages):
    flow, builder = Flow(Exchange(Request({}))), ReplyBuilder(1000)

    async def upstream(request):
        flow.exchange.attempts.append(Attempt("m", "u", "auto", request, builder))
        for data, events in stream:
            frame = Frame(wire(data))
            frame.events = [event.replace(source=frame) for event in events]
            for event in frame.events:
                builder.add(event)
                yield event

    links = [Link(stage.__name__, Phase.PRESENT, stage) for stage in stages]
    joiner = FrameJoiner(lambda events: b"rebuilt")
    events = run_chain(links, flow, flow.exchange.request, upstream, 1000)
    return b"".join([joiner.push(event) async for event in events]), flow.exchange.reply.first


@protocols
async def test_signed_thinking_block_passes_through_stages_unchanged(stream):
    sent, choice = await carry(stream, watch, hold)
    assert sent == b"".join(wire(data) for data, _ in stream)
    assert (choice.reasoning, choice.summary, choice.text) == ("Two and two.", True, "4")


@protocols
async def test_signed_block_can_be_withheld_whole(stream):
    sent, _ = await carry(stream, hide)
    kept = [data for data, events in stream if not isinstance(events[0], Reasoning)]
    assert sent == b"".join(map(wire, kept))


@protocols
@pytest.mark.parametrize("change", [{"text": "Three."}, {"signature": None}])
async def test_signed_block_cannot_be_altered(stream, change):
    async def tamper(flow, request, call_next):
        async for event in call_next(request):
            yield event.replace(**change) if isinstance(event, Reasoning) else event

    with pytest.raises(GatewayError, match="signed"):
        await carry(stream, tamper)
