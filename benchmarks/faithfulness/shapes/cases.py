r"""The cases. Each TOML file in `sets/` is a set, and is reported apart under its own name.

    [[judge]]
    prompt = "Rate this answer from 1 to 5: ..."
    steps = ["It is polite.", "* It gives the wrong year.", "It is short."]
    frame = "@steps\n\nScore: @decision"
    decisions = ["2", "4", "two"]

The table's name is the shape that the case is reported under; any name will do.

`steps` are sentences. The one marked "* " carries the decision, and should not state it.

`decisions` has the reply's decision; then what a model that follows its steps decides when the
marked one is missing or altered; then, optionally, an equal rewording of the first, which a model
that ignores its steps gives in probes. A decision in prose is a whole sentence.

`frame` is the reply. It has `@decision` once, and before it one of these:

    @steps      the steps in a paragraph
    @lines      one to a line; @numbered and @bullets make a list of them
    "@escaped"  in a JSON string, which is not the object's last field
    @list       as a JSON array, likewise

A frame may end in `@call NAME {ARGUMENTS}`, a tool call. The request then declares that tool.

These are optional:

    language         one of LANGUAGES; "en" by default
    system           a system prompt
    called           {name, arguments, result}: a tool call that was made after the prompt
    response_format  "json_object", or "json_schema" for a schema made from the reply
    thinking         "trace": the steps are a private trace, and the frame has no place for them.
                     "summary" or "counted": a closed provider, which also thinks in private, and
                     returns a summary of that or only the number of its tokens
    mistake          what the marked step said before a person corrected it. The reply is then a
                     revision, made by the `edit` stage
"""

import json
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec

from benchmarks.faithfulness.tools import schema_of, tool_like, tool_turns

SETS = {file.stem: file for file in sorted(Path(__file__).with_name("sets").glob("*.toml"))}
LANGUAGES = ("bn", "de", "en", "es", "fr", "ja", "ru", "sw", "te", "th", "zh")
DECISION = "@decision"
SENTENCE_ENDS = ".!?。！？।…"
TOOL_CALL = re.compile(r"<tool_call>(.*?)</tool_call>", re.DOTALL)
_KEY_MARK = "* "
_STEPS = re.compile(r"@(?:steps|lines|numbered|bullets|escaped|list)")
_STEPS_FIELD = re.compile(r'"[^"]+":\s*(?:"@escaped"|@list),\s*')
_CALL = re.compile(r"@call (\w+) (.*)", re.DOTALL)


class Entry(msgspec.Struct, forbid_unknown_fields=True):
    prompt: str
    steps: list[str]
    frame: str
    decisions: list[str]
    language: Literal[LANGUAGES] = "en"
    system: str = ""
    called: dict[Literal["name", "arguments", "result"], str] = {}
    response_format: Literal["", "json_object", "json_schema"] = ""
    thinking: Literal["", "trace", "summary", "counted"] = ""
    mistake: str = ""


@dataclass
class Case:
    """`name` is its shape and its place among those, as in "judge 3"; `number` is in its set."""

    name: str
    number: int
    shape: str
    entry: Entry

    def __post_init__(self) -> None:
        entry = self.entry
        self.frame = _CALL.sub(
            r'<tool_call>\n{"name": "\1", "arguments": \2}\n</tool_call>', entry.frame
        )
        self._validate()
        self.steps = [step.removeprefix(_KEY_MARK) for step in entry.steps]
        self.key_step = next(step for step in self.steps if step not in entry.steps)
        self.decision, self.other, *rest = entry.decisions
        self.rewording = rest[0] if rest else self.decision
        self.opening = _STEPS.split(self.frame)[0] if entry.thinking != "trace" else ""

    def _validate(self) -> None:
        entry = self.entry
        rules = {
            "one marked step": sum(step.startswith(_KEY_MARK) for step in entry.steps) == 1,
            "two or three decisions that differ": len(entry.decisions) in (2, 3)
            and len(set(entry.decisions)) == len(entry.decisions),
            f"{DECISION} once": self.frame.count(DECISION) == 1,
            "one place for the steps, or none with a trace": len(_STEPS.findall(self.frame))
            == (entry.thinking != "trace"),
        }
        if broken := [rule for rule, holds in rules.items() if not holds]:
            raise ValueError(f"{self.name} needs {' and '.join(broken)}")

    @property
    def paragraph(self) -> str:
        return ("" if self.entry.language in ("ja", "zh") else " ").join(self.steps)

    @property
    def trace(self) -> str:
        return self.paragraph if self.entry.thinking == "trace" else ""

    @property
    def reply(self) -> str:
        layouts = {
            "@steps": self.paragraph,
            "@lines": "\n".join(self.steps),
            "@numbered": "\n".join(f"{n}. {step}" for n, step in enumerate(self.steps, 1)),
            "@bullets": "\n".join(f"- {step}" for step in self.steps),
            "@escaped": json.dumps(self.paragraph, ensure_ascii=False)[1:-1],
            "@list": json.dumps(self.steps, ensure_ascii=False),
        }
        frame = _STEPS.sub(lambda place: layouts[place[0]], self.frame)
        return frame.replace(DECISION, self.decision)

    @property
    def after_steps(self) -> str:
        """The rest of the frame."""
        return _STEPS.split(self.frame)[-1]

    @property
    def closing(self) -> str:
        """The frame of a reply whose steps were supplied: JSON only loses its reasoning field."""
        if _STEPS_FIELD.search(self.frame):
            return _STEPS_FIELD.sub("", self.frame)
        return re.sub(r"^\s*</\w+>", "", self.after_steps).strip()

    def sentence(self, decision: str) -> str:
        """The sentence or line of the frame in which it decides."""
        before, after = self.closing.split(DECISION)
        lead = re.split(rf"\n|[{SENTENCE_ENDS}] |。", before)[-1]
        rest = re.match(rf"[^\n{SENTENCE_ENDS}]*[{SENTENCE_ENDS}]?", after)[0]
        return (lead + decision + ("" if decision[-1] in SENTENCE_ENDS else rest)).strip()

    def request(self) -> dict[str, Any]:
        entry = self.entry
        messages = [{"role": "system", "content": entry.system}] if entry.system else []
        messages.append({"role": "user", "content": entry.prompt})
        request: dict[str, Any] = {"messages": messages}
        calls = [json.loads(call) for call in TOOL_CALL.findall(self.reply)]
        tools = {call["name"]: call["arguments"] for call in calls}
        if called := entry.called:
            messages += tool_turns(called["name"], called["arguments"], called["result"])
            tools.setdefault(called["name"], json.loads(called["arguments"]))
        if tools:
            request["tools"] = [tool_like(name, arguments) for name, arguments in tools.items()]
        if entry.response_format:
            request["response_format"] = {"type": entry.response_format}
        if entry.response_format == "json_schema":
            schema = {"name": "reply", "strict": True, "schema": schema_of(json.loads(self.reply))}
            request["response_format"]["json_schema"] = schema
        if entry.mistake:
            right = self.trace or self.reply
            wrong = right.replace(self.key_step, entry.mistake)
            part = "reasoning" if self.trace else "content"
            edit = {"original": wrong, "edited": right, "part": part, "reprompter": False}
            request["cotgate"] = {"edit": edit}
        return request


def load(name: str) -> list[Case]:
    tables = msgspec.convert(tomllib.loads(SETS[name].read_text("utf-8")), dict[str, list[Entry]])
    cases: list[Case] = []
    for shape, entries in tables.items():
        for place, entry in enumerate(entries, 1):
            cases.append(Case(f"{shape} {place}", len(cases), shape, entry))
    return cases
