"""Scripted replies in each provider's format, checked against its SDK's own types."""

import json
from dataclasses import dataclass

import anthropic
import openai
from google.genai import types as gemini
from pydantic import TypeAdapter

from cotgate.testing import DONE, Script, chunk, completion

MESSAGES_FRAME = TypeAdapter(anthropic.types.RawMessageStreamEvent)
RESPONSES_FRAME = TypeAdapter(openai.types.responses.ResponseStreamEvent)
SIGNATURE = "RXFRQg=="


@dataclass
class Says:
    """Each text is a list of pieces, and each call an id, a name and pieces of arguments.

    In Responses, the name may be the item's own fields: its `type`, `name` and `namespace`.
    """

    text: tuple = ("Hello.",)
    reasoning: tuple = ()
    calls: tuple = ()
    signed: bool = False
    message_id: str = "msg_1"


def named(frames):
    return [f"event: {f['type']}\ndata: {json.dumps(f)}\n\n".encode() for f in frames]


def in_chat(body, says):
    usage = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}
    finish = "tool_calls" if says.calls else "stop"

    def call(call_id, name, arguments):
        return {
            "id": call_id,
            "type": "function",
            "function": {"name": name, "arguments": arguments},
        }

    if not body.get("stream"):
        message = {"content": "".join(says.text) or None}
        message |= {"reasoning_content": "".join(says.reasoning)} if says.reasoning else {}
        calls = [call(call_id, name, "".join(pieces)) for call_id, name, pieces in says.calls]
        return Script.json(
            completion(message | ({"tool_calls": calls} if calls else {}), finish, usage=usage)
        )
    deltas = [{"role": "assistant"}, *({"reasoning_content": piece} for piece in says.reasoning)]
    deltas += [{"content": piece} for piece in says.text]
    for index, (call_id, name, pieces) in enumerate(says.calls):
        deltas.append({"tool_calls": [{"index": index} | call(call_id, name, "")]})
        deltas += [{"tool_calls": [{"index": index, "function": {"arguments": p}}]} for p in pieces]
    return Script([*map(chunk, deltas), chunk({}, finish), chunk(None, usage=usage), DONE])


def in_messages(body, says):
    blocks = []
    if says.reasoning:
        signature = SIGNATURE if says.signed else ""
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in says.reasoning]
        deltas += [{"type": "signature_delta", "signature": signature}] * says.signed
        whole = {"thinking": "".join(says.reasoning), "signature": signature}
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas, whole))
    if says.text:
        deltas = [{"type": "text_delta", "text": piece} for piece in says.text]
        blocks.append(({"type": "text", "text": ""}, deltas, {"text": "".join(says.text)}))
    for call_id, name, pieces in says.calls:
        start = {"type": "tool_use", "id": call_id, "name": name, "input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        blocks.append((start, deltas, {"input": json.loads("".join(pieces))}))
    ending = {"stop_reason": "tool_use" if says.calls else "end_turn", "stop_sequence": None}
    message = {"id": says.message_id, "type": "message", "role": "assistant", "model": "scripted"}
    usage = {"input_tokens": 8, "cache_read_input_tokens": 3, "output_tokens": 7}
    if not body.get("stream"):
        content = [start | whole for start, _, whole in blocks]
        reply = message | ending | {"content": content, "usage": usage}
        anthropic.types.Message.model_validate(reply)
        return Script.json(reply)
    begun = message | {"content": [], "usage": usage | {"output_tokens": 1}}
    frames = [{"type": "message_start", "message": begun}]
    for index, (start, deltas, _) in enumerate(blocks):
        frames.append({"type": "content_block_start", "index": index, "content_block": start})
        frames += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        frames.append({"type": "content_block_stop", "index": index})
    frames.append({"type": "message_delta", "delta": ending, "usage": {"output_tokens": 7}})
    frames.append({"type": "message_stop"})
    for frame in frames:
        MESSAGES_FRAME.validate_python(frame)
    return Script(named([*frames[:2], {"type": "ping"}, *frames[2:]]))


def in_responses(body, says):
    output, frames = [], []

    def add(start, whole, inner):
        place = {"output_index": len(output)}
        frames.append({"type": "response.output_item.added", "item": start} | place)
        frames.extend(frame | place | {"item_id": start["id"]} for frame in inner)
        frames.append({"type": "response.output_item.done", "item": start | whole} | place)
        output.append(start | whole)

    def text_frames(stem, holder, part, pieces, extra):
        whole = part | {"text": "".join(pieces)}
        inner = [{"type": f"response.{holder}.added", "part": part | {"text": ""}}]
        inner += [{"type": f"response.{stem}.delta", "delta": piece} for piece in pieces]
        inner += [{"type": f"response.{stem}.done", "text": whole["text"]}]
        inner += [{"type": f"response.{holder}.done", "part": whole}]
        return whole, [frame | extra for frame in inner]

    if says.reasoning and says.signed:
        names = "reasoning_summary_text", "reasoning_summary_part", {"type": "summary_text"}
        part, inner = text_frames(*names, says.reasoning, {"summary_index": 0})
        whole = {"summary": [part], "encrypted_content": SIGNATURE}
        add({"type": "reasoning", "id": "rs_1", "summary": []}, whole, inner)
    elif says.reasoning:
        names = "reasoning_text", "content_part", {"type": "reasoning_text"}
        part, inner = text_frames(*names, says.reasoning, {"content_index": 0})
        add({"type": "reasoning", "id": "rs_1", "summary": []}, {"content": [part]}, inner)
    if says.text:
        names = "output_text", "content_part", {"type": "output_text", "annotations": []}
        part, inner = text_frames(*names, says.text, {"content_index": 0, "logprobs": []})
        start = {"type": "message", "id": says.message_id, "role": "assistant"}
        start["status"] = "in_progress"
        add(start | {"content": []}, {"content": [part], "status": "completed"}, inner)
    for call_id, name, pieces in says.calls:
        start = {"type": "function_call", "id": f"fc_{call_id}", "call_id": call_id}
        start |= {"name": name} if isinstance(name, str) else name
        if start["type"] == "tool_search_call":
            start |= {"execution": "client", "status": "in_progress", "arguments": {}}
            add(start, {"arguments": json.loads("".join(pieces)), "status": "completed"}, [])
            continue
        field = "input" if start["type"] == "custom_tool_call" else "arguments"
        stem, whole = f"response.{start['type']}_{field}", {field: "".join(pieces)}
        inner = [{"type": f"{stem}.delta", "delta": piece} for piece in pieces]
        add(start | {field: ""}, whole, [*inner, {"type": f"{stem}.done"} | whole])
    begun = {"id": "resp_1", "object": "response", "created_at": 1, "model": "scripted"}
    begun |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "output": []}
    usage = {"input_tokens": 11, "output_tokens": 7, "total_tokens": 18}
    usage["input_tokens_details"] = {"cached_tokens": 3, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    reply = begun | {"status": "completed", "output": output, "usage": usage}
    frames.insert(0, {"type": "response.created", "response": begun | {"status": "in_progress"}})
    frames.append({"type": "response.completed", "response": reply})
    frames = [frame | {"sequence_number": number} for number, frame in enumerate(frames)]
    for frame in frames:
        RESPONSES_FRAME.validate_python(frame)
    return Script(named(frames)) if body.get("stream") else Script.json(reply)


def in_gemini(says, *, stream):
    parts = [{"text": piece, "thought": True} for piece in says.reasoning]
    parts += [{"text": piece} for piece in says.text]
    for _, name, pieces in says.calls:
        call = {"functionCall": {"name": name, "args": json.loads("".join(pieces))}}
        parts.append(call | {"thoughtSignature": SIGNATURE})
    usage = {"promptTokenCount": 11, "candidatesTokenCount": 4, "thoughtsTokenCount": 3}
    groups = [[part] for part in parts] if stream else [parts]
    replies = [{"candidates": [{"content": {"role": "model", "parts": group}}]} for group in groups]
    replies[-1]["candidates"][0]["finishReason"] = "STOP"
    replies[-1]["usageMetadata"] = usage | {"totalTokenCount": 18}
    for reply in replies:
        gemini.GenerateContentResponse.model_validate_json(json.dumps(reply))
    frames = [f"data: {json.dumps(reply)}\r\n\r\n".encode() for reply in replies]
    return Script(frames) if stream else Script.json(replies[0])


FORMATS = {"chat/completions": in_chat, "messages": in_messages, "responses": in_responses}


def speak(upstream, says):
    """Has `upstream` answer in the protocol of the path. `says` may be a function of the body."""

    def answer(body):
        path = upstream.requests[-1].path.partition("?")[0].split("/", 2)[-1]
        said = says(body) if callable(says) else says
        if not isinstance(said, Says):
            return said
        if "enerateContent" in path:
            return in_gemini(said, stream="stream" in path)
        return FORMATS[path](body, said)

    upstream.answer = answer
