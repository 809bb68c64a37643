"""The steps that a reply shows before its decision."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from cotgate.text.cues import is_commentary, is_pleasantry
from cotgate.text.decision import Decision
from cotgate.text.extraction.blocks import LABELLED_LINE
from cotgate.text.fields import strings_in
from cotgate.text.steps import split_steps

_IN_TAGS = re.compile(r"(<([\w-]{1,30})>\s*)((?:(?!</\2>).)*?)(\s*</\2>)", re.DOTALL)


class ShownSteps(NamedTuple):
    """The `steps` that a reply shows before its decision.

    `opening` and `closing` stood around them, as "Thought: " or a pair of tags do.
    """

    steps: list[str]
    opening: str = ""
    closing: str = ""


def shown_steps(text: str, decision: Decision) -> ShownSteps:
    """The steps that the reply `text` shows before `decision`, which was found in it.

    Those in the text come first, and then those in a JSON field or a tool argument.
    """
    before, container = text[: decision.steps_end].strip(), decision.container
    if container and container.reasoning:
        fields = [container.value[name] for name in container.reasoning]
        return ShownSteps([step for value in (before, *fields) for step in _steps_in(value)])
    if tagged := _IN_TAGS.fullmatch(before):
        return ShownSteps(_sentences(tagged[3]), tagged[1], tagged[4])
    labelled = LABELLED_LINE.match(before)
    if labelled and (is_commentary(labelled["label"]) or decision.kind == "tool_call"):
        start = labelled.start("value")
        return ShownSteps(_sentences(before[start:]), before[:start])
    return ShownSteps(_sentences(before))


def _steps_in(value: Any) -> list[str]:
    """Each item of a list ends a line, so that a list can be made of the steps again."""
    if isinstance(value, list):
        return [step for item in value for step in _item_steps(item)]
    steps = [step for text in strings_in(value) for step in _sentences(text)]
    return [step if step[-1].isspace() else f"{step} " for step in steps]


def _item_steps(item: Any) -> list[str]:
    if isinstance(item, Mapping):
        return [json.dumps(item, ensure_ascii=False) + "\n"]
    text = " ".join(str(item).split())
    return [f"{text}\n"] if text else []


def _sentences(text: str) -> list[str]:
    return [step for step in split_steps(text) if not is_pleasantry(step)]
