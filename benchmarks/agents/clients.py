"""The real clients, each run in a folder of its own and pointed only at the gateway."""

import asyncio
import contextlib
import json
import os
import shutil
import signal
import sys
from pathlib import Path
from typing import NamedTuple

CACHE = Path.home() / ".cache" / "cotgate"
PACKAGES = "@openai/codex@0.177.4 @anthropic-ai/claude-code@2.1.358"
TASK = "Echo the number, write it to result.txt, and say when that is done."
_PROGRAMS = CACHE / "clients" / "node_modules" / ".bin"
_ECHO_SERVER = Path(__file__).with_name("echo_server.py")
_MOST_SECONDS = 180

_CODEX_CONFIG = """\
model_provider = "cotgate"
approval_policy = "never"
sandbox_mode = "workspace-write"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel = {{exporter = "none", trace_exporter = "none", metrics_exporter = "none"}}

[features]
apps = false
plugins = false
remote_plugin = false
daemon_auto_start = false
daemon_updates = false
in_app_updates = false
unbounded_connection_retries = false

[model_providers.cotgate]
name = "cotgate"
base_url = "{url}/v1"
env_key = "COTGATE_KEY"
request_max_retries = 0
stream_max_retries = 0

[mcp_servers.demo]
command = "{python}"
args = ["{echo}"]
required = true
default_tools_approval_mode = "approve"
"""


class Launch(NamedTuple):
    """A command, and all of its environment but HOME and PATH."""

    command: list[str]
    environment: dict[str, str]


def codex(url: str, key: str, model: str, home: Path) -> Launch:
    config = _CODEX_CONFIG.format(url=url, python=sys.executable, echo=_ECHO_SERVER)
    (home / "config.toml").write_text(config)
    options = ["--strict-config", "--skip-git-repo-check", "--ephemeral", "--model", model]
    command = [_program("codex"), "exec", *options, TASK]
    return Launch(command, {"CODEX_HOME": str(home), "COTGATE_KEY": key})


def claude_code(url: str, key: str, model: str, home: Path) -> Launch:
    options = ["--model", model, "--permission-mode", "acceptEdits", "--no-session-persistence"]
    servers = {"mcpServers": {"demo": {"command": sys.executable, "args": [str(_ECHO_SERVER)]}}}
    options += ["--strict-mcp-config", "--mcp-config", json.dumps(servers)]
    options += ["--allowedTools", "mcp__demo__echo"]
    environment = {
        "CLAUDE_CONFIG_DIR": str(home),
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": key,
        "ENABLE_TOOL_SEARCH": "true",
        "CLAUDE_CODE_MAX_RETRIES": "0",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
        "DISABLE_AUTOUPDATER": "1",
        "DISABLE_ERROR_REPORTING": "1",
        "DISABLE_TELEMETRY": "1",
    }
    return Launch([_program("claude"), "--print", TASK, *options], environment)


async def run(launch: Launch, home: Path, folder: Path) -> str:
    """All that the client prints. It inherits no variable, so it finds no account of the user's."""
    node = Path(shutil.which("node") or "/usr/bin/node").parent
    (scratch := folder.with_name("tmp")).mkdir()
    own = {"HOME": str(home), "TMPDIR": str(scratch), "PATH": f"{node}:/usr/bin:/bin"}
    process = await asyncio.create_subprocess_exec(
        *launch.command,
        cwd=folder,
        env=launch.environment | own,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
        start_new_session=True,
    )
    try:
        async with asyncio.timeout(_MOST_SECONDS):
            return (await process.communicate())[0].decode(errors="replace")
    except TimeoutError:
        return f"The client had not ended after {_MOST_SECONDS} s."
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def _program(name: str) -> str:
    if not (_PROGRAMS / name).exists():
        install = f"npm install --prefix {CACHE / 'clients'} {PACKAGES}"
        raise SystemExit(f"{name} is not installed. Run: {install}")
    return str(_PROGRAMS / name)
