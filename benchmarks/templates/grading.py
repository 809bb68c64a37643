"""Whether a prompt was well formed, and whether what came back was read rightly."""

import re

from benchmarks.templates.families import Family
from benchmarks.templates.servers import Json
from benchmarks.templates.steering import THOUGHT, answer_after
from benchmarks.templates.trials import EDITED_STEP, LEAD, TRACE

RIGHT, SPACING = "yes", "yes, other spacing"
COLUMNS = ["Probe: prompt", "Probe: read", "Edit: prompt", "Edit: read", "Streamed edit: read"]
_ANY_LEAD = r"(\w[^<\[]*)?"
_IN_TAGS = re.compile(r"\s*<think>(.*?)(?:</think>(.*))?", re.DOTALL)


def grades(family: Family, result: Json) -> list[str]:
    """One for each of `COLUMNS`."""
    trials = [result[name] for name in ("probe", "edit", "streamed_edit")]
    if any(call.get("miscounted") for trial in trials for call in trial["calls"]):
        return ["void: the server counted another prompt than it showed"]
    edit_prompts = [_edit_prompt(family, result, trial) for trial in trials[1:]]
    return [
        _probe_prompt(family, result),
        _probe_read(result),
        min(edit_prompts, key=passes),
        *(_edit_read(trial, steered=result["steered"]) for trial in trials[1:]),
    ]


def grade_after_tool(family: Family, result: Json) -> str:
    """A probe of a request that has tools and ends in a tool's result, and the way that it went."""
    if not (trial := result.get("after_tool")):
        return "the server refuses the request"
    finding, calls = trial["probe"]["finding"], trial["probe"]["calls"]
    if not (way := finding.get("detail", {}).get("prefill")):
        return _probe_prompt(family, trial)
    prompt = next((call["prompt"] for call in calls if TRACE in call.get("prompt", "")), "")
    # After a tool's result, some templates go on with the model's earlier turn.
    head = "".join(trial["live_prompt"].split()).removesuffix(family.opening.strip())
    wanted = "".join((head + family.opening + TRACE + family.closing + LEAD).split())
    return f"{_probe_read(trial) if ''.join(prompt.split()) == wanted else 'malformed'} ({way})"


def passes(grade: str) -> bool:
    return grade in (RIGHT, SPACING)


def _probe_prompt(family: Family, result: Json) -> str:
    finding = result["probe"]["finding"]
    if finding.get("detail", {}).get("probe_style") == "user_turn":
        return "in the user's turn"
    prompts = [call.get("prompt", "") for call in result["probe"]["calls"]]
    if not (prompt := next((each for each in prompts if TRACE in each), None)):
        return f"no probe: {finding.get('reason')}"
    wanted = family.opening + TRACE + family.closing
    return _compared(family, result["live_prompt"], prompt, wanted, _ANY_LEAD)


def _probe_read(result: Json) -> str:
    detail = result["probe"]["finding"].get("detail", {})
    if detail.get("probe_style") == "user_turn":
        return "not continued"
    probes = detail.get("probes", [])
    if not (control := next((probe for probe in probes if probe["kind"] == "control"), None)):
        return "no probe"
    if result["steered"]:
        return RIGHT if control["outcome"] == "same" else control["outcome"]
    if control["outcome"] in ("thought_again", "error"):
        return control["outcome"]
    return RIGHT if control["reply"].removeprefix(LEAD).strip() else "nothing came"


def _edit_prompt(family: Family, result: Json, trial: Json) -> str:
    if _reprompted(trial):
        return "reprompted"
    prompts = [call["prompt"] for call in trial["calls"] if "prompt" in call]
    if not prompts or EDITED_STEP not in prompts[-1]:
        return "trace dropped"
    return _compared(family, result["live_prompt"], prompts[-1], family.opening + EDITED_STEP, "")


def _edit_read(trial: Json, *, steered: bool) -> str:
    if trial["status"] != 200:
        return f"HTTP {trial['status']}"
    if _reprompted(trial):
        return "reprompted"
    reasoning, content = trial["reasoning"], trial["content"]
    if not reasoning and (tagged := _IN_TAGS.fullmatch(content)):
        reasoning, content = tagged[1], tagged[2] or ""
    before, step, rest = reasoning.partition(EDITED_STEP)
    if before.strip() or not step or EDITED_STEP in content:
        return "edited step misplaced"
    if not (rest.strip() == THOUGHT if steered else rest.strip()):
        return "wrong trace"
    return RIGHT if not steered or content.strip() == answer_after(step) else "wrong answer"


def _reprompted(trial: Json) -> bool:
    return bool(re.search(r'"strategy": ?"reprompt"', trial["raw"]))


def _compared(family: Family, live: str, prompt: str, wanted: str, lead: str) -> str:
    """The prompt must be the live request's up to the model's turn, then `wanted`, then `lead`."""
    head = live[: live.rindex(family.turn) + len(family.turn)]
    if not prompt.startswith(head):
        return "conversation differs"
    turn = prompt.removeprefix(head)
    if re.fullmatch(re.escape(wanted) + lead, turn):
        return RIGHT
    if re.fullmatch(re.escape("".join(wanted.split())) + lead, "".join(turn.split())):
        return SPACING
    opening, closing = family.opening.strip(), family.closing.strip()
    if "<think>" in turn and opening != "<think>":
        return "foreign tags"
    if turn.count(opening) != 1:
        return "opened twice" if opening in turn else "not opened"
    if turn.count(closing) != wanted.count(closing):
        return "closed too often" if closing in turn else "not closed"
    return "malformed"
