"""The settings of the `rules` stage."""

from typing import Annotated, Literal

import pydantic
from pydantic import Field

from cotgate import StageSettings
from cotgate_plugins.rules.patterns import compile_rule

NAME = "rules"
Place = Literal["input", "answer", "reasoning", "tool_arguments"]


def _compiles(pattern: str) -> str:
    compile_rule(pattern, "", denies=False)
    return pattern


Patterns = list[Annotated[str, pydantic.AfterValidator(_compiles)]]


class RuleSettings(StageSettings):
    deny: Patterns = []
    redact: Patterns = []
    replacement: str = "[REDACTED]"
    applies_to: list[Place] = Field(
        ["input", "answer", "reasoning", "tool_arguments"], min_length=1
    )
