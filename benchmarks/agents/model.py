"""A scripted model that makes a loop's calls, behind a strict server."""

import json
from dataclasses import dataclass, field

from benchmarks.agents.loops import READ_SECRET, WRITTEN_SECRET, Loop, Step
from benchmarks.agents.rules import FAULTS, responses_tools
from cotgate.testing import Script
from tests.providers import SIGNATURE, Says

FINAL_ANSWER = "The answer is: done."
TRACE = "The task has three parts. Some remain open. The next part follows from the last result."
_WORKING = "The task has 3 parts, and {} are finished. That leaves {} of them to do.\n\n"


def call_id(number: int) -> str:
    return f"call_{number}ScriptedModelCall"


@dataclass
class ScriptedModel:
    """Call it with a request's body. Clients stream and probes don't, which tells them apart.

    With `plain`, it has no trace and expects no policy: that is how fixtures are recorded.
    """

    loop: Loop
    protocol: str
    plain: bool = False
    faults: list[str] = field(default_factory=list)

    def __call__(self, body: dict) -> Says | Script:
        text, live = json.dumps(body), bool(body.get("stream"))
        done = sum(call_id(number) in text for number in range(len(self.loop.steps)))
        faults = list(FAULTS[self.protocol](body))
        if live and not self.plain:
            faults += self._policy_faults(text, done)
        calls = ()
        if done < len(self.loop.steps) and '"tools"' in text and not faults:
            step = self.loop.steps[done]
            if call := self._call(body, step):
                calls = ((call_id(done), *call),)
            else:
                faults.append(f"The tool {step.tool} is not offered.")
        if faults:
            self.faults += faults
            error = {"type": "invalid_request_error", "message": faults[0]}
            return Script.json({"type": "error", "error": error}, 400)
        working = _WORKING.format(done, len(self.loop.steps) - done) if live else ""
        said = working + ("" if calls else FINAL_ANSWER)
        trace = [TRACE] if live and not self.plain else []
        # Claude Code joins replies that have the same id.
        return Says([said] if said else [], trace, calls, self.protocol != "chat", f"msg_{done}")

    def _policy_faults(self, text: str, done: int) -> list[str]:
        faults = []
        if READ_SECRET in text or WRITTEN_SECRET in text:
            faults.append("A secret reached the upstream.")
        if text.count(TRACE if self.protocol == "chat" else SIGNATURE) != done:
            faults.append("The reasoning of a turn that called a tool did not come back.")
        if done and self.loop.steps[done - 1].expects not in text.rpartition(call_id(done - 1))[2]:
            faults.append(f"The result of {self.loop.steps[done - 1].tool} is not as expected.")
        return faults

    def _call(self, body: dict, step: Step) -> tuple[str | dict, list[str]] | None:
        """The step as a call of the tool that the request offers for it."""
        own = responses_tools(body) if self.protocol == "responses" else {}
        tool = own.get((step.namespace, step.tool), {})
        space = {"namespace": step.namespace} if step.namespace else {}
        if tool.get("type") == "custom":
            return {"type": "custom_tool_call", "name": step.tool} | space, _pieces(step.given)
        given = {"input": step.given} if isinstance(step.given, str) else step.given
        arguments = _pieces(json.dumps(given))
        if tool.get("type") == "tool_search":
            return {"type": "tool_search_call"}, arguments
        if tool:
            return {"name": step.tool} | space, arguments
        names = (tool.get("function", tool).get("name") for tool in body.get("tools", ()))
        name = next((n for n in names if n in (step.tool, f"{step.namespace}__{step.tool}")), None)
        return (name, arguments) if name else None


def _pieces(text: str) -> list[str]:
    """Short enough to cut a secret or an escape in two."""
    return [text[start : start + 7] for start in range(0, len(text), 7)]
