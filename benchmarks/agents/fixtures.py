"""The clients' requests as test fixtures: the same structure, without their makers' texts."""

import json
import re
from pathlib import Path
from typing import Any

from benchmarks.agents.clients import TASK
from cotgate.testing.upstream import Received

FOLDER = Path(__file__).parents[2] / "tests" / "fixtures" / "agents"
_TRANSPORT_HEADERS = "host content-length content-type accept-encoding authorization x-api-key"
_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32,}")
_STAND_INS = {
    "description": "A description.",
    "definition": "start: /.+/",
    "x-codex-turn-metadata": "{}",
}
_PROSE = ("text", "content", "output")
# What the scripted model, its tools and its user said.
_OURS = re.compile(
    rf"{re.escape(TASK)}|The task has 3 parts.*|Echo: .*?4321\.|Buy more tea\.", re.S
)


def save(name: str, requests: list[Received]) -> None:
    FOLDER.mkdir(exist_ok=True)
    lines = [json.dumps(_fixture(request)) + "\n" for request in requests]
    (FOLDER / f"{name}.jsonl").write_text("".join(lines))


def load(name: str) -> list[dict]:
    """Each request's `path`, `headers` and `body`."""
    return [json.loads(line) for line in (FOLDER / f"{name}.jsonl").read_text().splitlines()]


def _fixture(request: Received) -> dict:
    headers = {name.lower(): value for name, value in request.headers.items()}
    kept = {name: v for name, v in headers.items() if name not in _TRANSPORT_HEADERS.split()}
    kept["user-agent"] = kept["user-agent"].split()[0]
    return _cleaned({"path": request.path, "headers": kept, "body": request.body})


def _cleaned(value: Any, name: str = "") -> Any:
    if isinstance(value, dict):
        if value.get("type") == "tool_use":
            return value
        return {key: _cleaned(inner, key) for key, inner in value.items()}
    if isinstance(value, list):
        return [_cleaned(item, name) for item in value]
    if not (value and isinstance(value, str)):
        return value
    if name in _PROSE:
        return ours[0] if (ours := _OURS.search(value)) else "A text of the client's."
    return _STAND_INS.get(name) or _ID.sub(lambda found: re.sub(r"\w", "0", found[0]), value)
