"""The decision in JSON and in tool calls: every field but those that only reason or explain."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cotgate.text.comparison.code import is_sql
from cotgate.text.comparison.formulas import has_working
from cotgate.text.comparison.phrases import word_count
from cotgate.text.cues import ANSWER_LABEL, is_commentary
from cotgate.text.decision import Container, Decision
from cotgate.text.fields import leaves, opening_json, strings_in
from cotgate.text.question import Question
from cotgate.text.steps import split_steps

CALL_TAG = "<tool_call>"
"""The tag that opens a tool call which a server has left in a reply's text."""
NamedCall = tuple[str, Any]
"""A tool call's name, and its parsed arguments."""
_DECIDING = re.compile(rf"{ANSWER_LABEL}|(?:action|outcome|resolution|approved?)$", re.IGNORECASE)
# What these hold is the reply's product, however wordy.
_PAYLOAD = re.compile(
    r"(?:text|body|content|message|query|reply|response|translation|output|input|code|sql|title"
    r"|subject|description|prompt|command|cmd|msg|path|url|address|name)s?$",
    re.IGNORECASE,
)
_ASIDE = re.compile(r"(?:summary|notes?|comments?|confidence)$", re.IGNORECASE)
_VERDICTS = frozenset("answer final_answer verdict decision label score rating".split())
_PROSE_WORDS = 6


@dataclass(frozen=True)
class StructureReader:
    """Finds the decision in JSON or in tool calls: every field but those that reason or explain.

    Pass `reasoned` if the reasoning came before the structure, so that no field is taken for it.
    """

    question: Question
    reasoned: bool = False

    def in_json(self, value: Any, start: int = 0, lead: str = "") -> Decision | None:
        """The decision in a parsed JSON value; None if it has no field that decides.

        `lead` is a fence or a tag that opened it in the reply, and `start` is where that begins.
        """
        container = self._container(value, "") if isinstance(value, dict) else None
        chosen = _nested(container) if container else value
        fields = self._deciding(chosen, "")
        if not fields:
            return None
        return Decision(
            "json",
            json.dumps(chosen, ensure_ascii=False),
            start,
            start,
            lead,
            fields=fields,
            leaves=dict(leaves(value)),
            container=container,
            explained_after=bool(container and self._explains_after(container)),
        )

    def in_calls(self, calls: Sequence[NamedCall], start: int) -> Decision:
        """The decision that tool calls make together, whatever their order.

        Each call is a name and its parsed arguments. `start` is where the reply's steps end.
        """
        calls = sorted(calls, key=lambda call: json.dumps(call, sort_keys=True))
        containers = [self._container(a, n) if isinstance(a, dict) else None for n, a in calls]
        kept = [_nested(c) if c else a for c, (_, a) in zip(containers, calls, strict=True)]
        names = [name for name, _ in calls]
        written = [
            f"{n}({json.dumps(a, ensure_ascii=False)})" for n, a in zip(names, kept, strict=True)
        ]
        return Decision(
            "tool_call",
            "\n".join(written),
            start,
            start,
            fields=self._deciding(_as_one(names, kept), " ".join(names)),
            leaves=dict(leaves(_as_one(names, [arguments for _, arguments in calls]))),
            container=next((c for c in containers if c and c.reasoning), None),
        )

    def _container(self, value: Mapping[str, Any], tool: str) -> Container:
        path: tuple[str, ...] = ()
        while len(value) == 1 and isinstance(inner := next(iter(value.values())), dict):
            path, value = (*path, next(iter(value))), inner
        names = list(value)
        prose = [name for name in names if self._reasons(name, value[name], tool)]
        others = [n for n in names if n not in prose and not self._explains(n, value[n], tool)]
        # A call decides by its tool's name too, so its reasoning may be its only argument.
        last = names.index(others[-1]) if others else len(names) * bool(tool)
        reasoning = [] if self.reasoned else [name for name in prose if names.index(name) < last]
        after = [n for n in others if reasoning and names.index(n) > names.index(reasoning[0])]
        named = [name for name in others if _DECIDING.search(name.replace("_", " "))]
        verdicts = [name for name in others if name.lower() in (self.question.fields or _VERDICTS)]
        if verdicts and not set(verdicts) & set(after) and not tool:
            reasoning = []
        if reasoning:
            return Container(value, path, tuple(reasoning), tuple(others if tool else after))
        unsure = [n for n in prose if not (named and not tool) and not is_commentary(n)]
        deciding = [name for name in names if name in others or name in unsure]
        return Container(value, path, (), tuple(deciding or ([] if tool else names)))

    def _reasons(self, name: str, value: Any, tool: str) -> bool:
        """Whether a field holds reasoning, by its name or else by its looks."""
        texts = strings_in(value)
        if not texts or texts[0] in self.question.enumerated or _is_named_in(name, tool):
            return False
        wordy = any(has_working(text) or word_count(text) > 3 for text in texts)
        if is_commentary(name):
            return wordy and not (tool and _ASIDE.search(name))
        product = _PAYLOAD.search(name) or _DECIDING.search(name.replace("_", " "))
        whole = " ".join(texts)
        long = has_working(whole) or word_count(whole) >= _PROSE_WORDS
        # In a call, prose is most often what the tool is to send or to look for.
        if tool and not (has_working(whole) or len(texts) + len(split_steps(texts[0])) > 3):
            return False
        return wordy and long and not (product or is_sql(whole) or whole in self.question.text)

    def _explains(self, name: str, value: Any, tool: str) -> bool:
        """A call's `reason` of a word or two is a code that the tool acts on."""
        offered = isinstance(value, str) and value in self.question.enumerated
        code = tool and (name == "summary" or (name == "reason" and word_count(str(value)) <= 3))
        code = code or (isinstance(value, int | float) and "confidence" not in name.lower())
        return is_commentary(name) and not (offered or code or _is_named_in(name, tool))

    def _deciding(self, value: Any, tool: str) -> dict[str, Any]:
        found = dict(leaves(value))
        kept = {
            path: leaf
            for path, leaf in found.items()
            if not self._explains(path.rpartition(".")[2], leaf, tool)
        }
        return kept or found

    def _explains_after(self, container: Container) -> bool:
        value, names = container.value, list(container.value)
        reasons = [
            name
            for name in names
            if name not in container.deciding
            and self._reasons(name, value[name], "")
            and not _ASIDE.search(name)
        ]
        if container.reasoning or self.reasoned or not reasons:
            return False
        first = names.index(reasons[0])
        # An id that was copied from the question decides nothing.
        return any(
            not (word_count(str(value[name])) > 3 and str(value[name]) in self.question.text)
            and not (
                re.search(r"\d", str(value[name])) and re.search(r"(?i)(?:\b|_)id$|order", name)
            )
            for name in container.deciding
            if names.index(name) < first
        )


def tagged_calls(text: str, *, cut_off: bool = False) -> list[NamedCall]:
    """The name and arguments of each tool call that stands in the text after `CALL_TAG`.

    A server with no parser for tool calls leaves them so. `cut_off` is as for `opening_json`.
    """
    found = [opening_json(piece, cut_off=cut_off) for piece in text.split(CALL_TAG)[1:]]
    return [
        (str(call["name"]), call.get("arguments", {}))
        for call in found
        if isinstance(call, dict) and "name" in call
    ]


def _as_one(names: list[str], arguments: list[Any]) -> dict[str, Any]:
    if len(names) == 1:
        return {"tool": names[0], "arguments": arguments[0]}
    return {"tool": names, "arguments": arguments}


def _nested(container: Container) -> Any:
    """The deciding part, at its place in the whole."""
    value = {name: container.value[name] for name in container.deciding}
    for name in reversed(container.path):
        value = {name: value}
    return value


def _is_named_in(name: str, tool: str) -> bool:
    """The note is what add_note is called for."""
    return bool(tool) and name.lower().removesuffix("s") in tool.lower()
