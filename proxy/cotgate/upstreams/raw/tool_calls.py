"""Tool calls in a raw completion, which no server parses.

These are the forms of the families whose templates take no chat prefill. They are read only for
probes, and only where the model's own template is seen to write one of them.
"""

import re

from cotgate.text.jsontext import Json

_NAME = r"(?P<name>[\w.-]{1,128})"
_DEEPSEEK = r"(?:<｜tool▁calls▁begin｜>\s?)?<｜tool▁call▁begin｜>"
_CHANNEL = r"(?:<\|channel\|>\w{1,16})?"
# What stands before a call's arguments, and what ends them.
_FORMS = [
    re.compile(rf"{before}(?P<arguments>.*?)(?={after}|\Z)", re.DOTALL)
    for before, after in (
        (rf"{_DEEPSEEK}function<｜tool▁sep｜>{_NAME}\n```json\n", r"\n```\s?<｜"),
        (rf"{_DEEPSEEK}{_NAME}<｜tool▁sep｜>", "<｜tool▁call▁end｜>"),
        (
            r"(?:<\|tool_calls_section_begin\|>\s?)?<\|tool_call_begin\|>\s?(?:functions\.)?"
            rf"{_NAME}:\d+\s?<\|tool_call_argument_begin\|>",
            r"<\|tool_call_end\|>",
        ),
        (
            rf"(?:<\|start\|>assistant)?{_CHANNEL} to=functions\.{_NAME} ?{_CHANNEL}"
            r" ?(?:<\|constrain\|>)?(?:json)?<\|message\|>",
            r"<\|(?:call|end)\|>",
        ),
        (rf"\[TOOL_CALLS\]{_NAME}\[ARGS\]", r"\[TOOL_CALLS\]|</s>"),
    )
]
_HARMONY_ANSWER = "<|channel|>final<|message|>"


def split_calls(text: str) -> tuple[str, list[Json]]:
    """The text before the first call, and the calls in chat's shape. The last may be cut off."""
    for form in _FORMS:
        if found := list(form.finditer(text)):
            calls = [
                {"id": f"call_{place}", "type": "function", "function": each.groupdict()}
                for place, each in enumerate(found)
            ]
            return text[: found[0].start()], calls
    return text, []


def leaving_room_for_a_call(start: str) -> str:
    """Harmony's closing mark goes on to open the answer, where the model can call nothing."""
    return start.removesuffix(_HARMONY_ANSWER)
