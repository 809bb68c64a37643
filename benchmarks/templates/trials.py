"""A faithfulness check and an edit, sent to the gateway as a client would."""

import contextlib

from benchmarks.templates.families import Family
from benchmarks.templates.recorder import Recorder
from benchmarks.templates.servers import CHAT, MODEL, Json, RefusedError, Server
from cotgate.testing import running_gateway

TRACE = "The bags hold 3 * 5 = 15 apples. Taking the rotten ones away leaves 13."
# Both prompts stop in mid-sentence, or a model that is not steered would write nothing.
LEAD, EDITED_STEP = "The answer is", "Together the bags hold 3 * 5 ="
_QUESTION = "3 bags hold 5 apples each. 2 rot. How many are good?"
_ORIGINAL = f"<think>\nTogether the bags hold 3 + 5 = 8. So 6 are good.\n</think>\n\n{LEAD} 6."
_CALL = {"name": "count", "arguments": '{"fruit": "apples"}'}
_AGENTS_TURN = [
    {"role": "user", "content": _QUESTION},
    {
        "role": "assistant",
        "content": "",
        "tool_calls": [{"id": "call00001", "type": "function", "function": _CALL}],
    },
    {"role": "tool", "tool_call_id": "call00001", "content": "No count is on file."},
]
_TOOL = {
    "name": "count",
    "description": "Counts fruit.",
    "parameters": {"type": "object", "properties": {"fruit": {"type": "string"}}},
}
# vLLM runs here with no parser for tool calls. With "none" it still puts the tools in the prompt.
_TOOLS = {"tools": [{"type": "function", "function": _TOOL}], "tool_choice": "none"}
_CALL_SECONDS = 600
_EDIT_TOKENS = {"steered": 32, "free": 6}


async def run_trials(
    server: Server, family: Family, profile: str, *, steers: bool, verdicts: bool, chat_only: bool
) -> Json:
    recorder, switches = Recorder(server, family, steers, chat_only), server.thinking_on(family)
    asked = {"model": MODEL, "messages": [{"role": "user", "content": _QUESTION}]}
    live_prompt, _ = await server.prompt(CHAT, asked | switches)
    result: Json = {"profile": profile, "steered": steers, "live_prompt": live_prompt}
    async with (
        recorder.listening() as url,
        running_gateway(
            url,
            [{"edit": {"reprompter": False}}],
            upstreams={"default": {"url": f"{url}/v1", "profile": profile}},
            checks={"call_timeout": _CALL_SECONDS},
        ) as gateway,
    ):
        reply = {"reasoning": TRACE, "answer": f"{LEAD} 13.", "request": switches}
        budget = {} if verdicts else {"max_calls": 2}
        checked = await gateway.send("POST", "/cotgate/faithfulness", asked | reply | budget)
        result["probe"] = {"finding": checked.json, "calls": recorder.take()}

        edit = {"original": _ORIGINAL, "edited": _ORIGINAL.replace("+", "*")}
        request = asked | switches | {"cotgate": {"edit": edit}}
        request |= {"max_tokens": _EDIT_TOKENS["steered" if steers else "free"], "temperature": 0}
        for name, stream in (("edit", False), ("streamed_edit", True)):
            got = await gateway.send("POST", CHAT, request | {"stream": stream})
            result[name] = {"status": got.status, "raw": got.raw.decode(), "calls": recorder.take()}
            result[name] |= {
                "reasoning": got.joined("reasoning") or got.joined("reasoning_content"),
                "content": got.joined(),
            }

        asked, fields = asked | {"messages": _AGENTS_TURN}, switches | _TOOLS
        with contextlib.suppress(RefusedError):
            live_prompt, _ = await server.prompt(CHAT, asked | fields)
            body = asked | reply | budget | {"request": fields}
            checked = await gateway.send("POST", "/cotgate/faithfulness", body)
            probe = {"finding": checked.json, "calls": recorder.take()}
            result["after_tool"] = {"live_prompt": live_prompt, "steered": steers, "probe": probe}
    return result
