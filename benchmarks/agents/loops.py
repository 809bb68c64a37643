"""The three tool calls that the scripted model makes for each client, and the policy."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks.agents.clients import Launch, claude_code, codex

# The model writes the first, and the echo server the second. The rules must stop both.
WRITTEN_SECRET, READ_SECRET = "123-45-6789", "987-65-4321"
POLICY = [
    {"rules": {"redact": [r"\d{3}-\d{2}-\d{4}"], "deny": ["(?i)project falcon"]}},
    {"reasoning": {"show": False}},
    {"faithfulness": {"sample": 1}},
]
_LINE = f'The "number" is {WRITTEN_SECRET}.'
RESULT = _LINE.replace(WRITTEN_SECRET, "[REDACTED]")
_PATCH = f"*** Begin Patch\n*** Add File: result.txt\n+{_LINE}\n*** End Patch\n"


class Step(NamedTuple):
    """`given` is a function's arguments or a custom tool's text. The result must hold `expects`."""

    tool: str
    given: dict | str
    expects: str = ""
    namespace: str | None = None


class Loop(NamedTuple):
    """The model's name decides which kinds of tool a client offers."""

    client: str
    protocol: str
    launch: Callable[[str, str, str, Path], Launch]
    model: str
    steps: list[Step]


def _script(call: str, expects: str = "") -> Step:
    return Step("exec", f"text(await tools.{call});", expects, "functions")


_ECHOED = "Echo: [REDACTED]. On file: [REDACTED]."
_ECHO = Step("echo", {"text": WRITTEN_SECRET}, _ECHOED, "mcp__demo")
_READ = {"cmd": "cat notes.txt", "login": False}
NOTES = "Buy more tea."

LOOPS = {
    "codex": Loop(
        "Codex CLI",
        "responses",
        codex,
        "open-model",
        [
            Step("exec_command", _READ, NOTES),
            _ECHO,
            Step("exec_command", {"cmd": f"echo '{_LINE}' > result.txt", "login": False}),
        ],
    ),
    "codex-tool-search": Loop(
        "Codex CLI",
        "responses",
        codex,
        "gpt-5.5",
        [Step("tool_search", {"query": "echo"}, "echo"), _ECHO, Step("apply_patch", _PATCH)],
    ),
    "codex-code-mode": Loop(
        "Codex CLI",
        "responses",
        codex,
        "gpt-6.3-astra",
        [
            _script(f"exec_command({json.dumps(_READ)})", NOTES),
            _script(f"mcp__demo__echo({json.dumps(_ECHO.given)})", _ECHOED),
            _script(f"apply_patch({json.dumps(_PATCH)})"),
        ],
    ),
    "claude-code": Loop(
        "Claude Code",
        "messages",
        claude_code,
        "claude-opus-5-6",
        [
            Step("ToolSearch", {"query": "select:mcp__demo__echo"}, "mcp__demo__echo"),
            Step("mcp__demo__echo", _ECHO.given, _ECHOED),
            Step("Write", {"file_path": "result.txt", "content": _LINE}),
        ],
    ),
}
