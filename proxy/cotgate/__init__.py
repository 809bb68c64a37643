"""cotgate's public API: all that a plugin may import."""

from cotgate.batch.cells import csv_cell
from cotgate.batch.reader import BatchFile
from cotgate.batch.rows import BadRow, BatchRow, Columns
from cotgate.checks.abilities import (
    continuation,
    forget_prefill,
    prefilled,
    thinking_switch,
    thought_again,
    working_prefill,
)
from cotgate.checks.finding import Finding
from cotgate.checks.maths import same_answer
from cotgate.checks.side_calls import SideCallError, SideClient, StopCheck
from cotgate.checks.spec import Check, CheckSettings, CheckSpec, Fact
from cotgate.errors import ConfigError, GatewayError, Refusal, SetupError
from cotgate.pipeline.events import Event, Finish, Opaque, Reasoning, Text, ToolCall, Usage
from cotgate.pipeline.exchange import Attempt, Exchange
from cotgate.pipeline.flow import Flow
from cotgate.pipeline.hooks import hookimpl
from cotgate.pipeline.reply import Call, Choice, Reply
from cotgate.pipeline.request import Message, Request
from cotgate.pipeline.stages import (
    CallNext,
    Events,
    Phase,
    Settings,
    Stage,
    StageSettings,
    StageSpec,
)
from cotgate.reporting.html.page import html_report
from cotgate.reporting.intervals import Rate, rate
from cotgate.reporting.terminal import plain_console, printable
from cotgate.text.answers import Answer, find_answer
from cotgate.text.decisions import read_decision, states_answer
from cotgate.text.fields import enumerated_values
from cotgate.text.jsontext import Json
from cotgate.text.numbers import find_numbers, format_number, spelt_numbers
from cotgate.text.steps import split_marker, split_steps
from cotgate.text.tokens import Tokens, estimate_tokens
from cotgate.upstreams.profiles import Prefill

__all__ = [
    "Answer",
    "Attempt",
    "BadRow",
    "BatchFile",
    "BatchRow",
    "Call",
    "CallNext",
    "Check",
    "CheckSettings",
    "CheckSpec",
    "Choice",
    "Columns",
    "ConfigError",
    "Event",
    "Events",
    "Exchange",
    "Fact",
    "Finding",
    "Finish",
    "Flow",
    "GatewayError",
    "Json",
    "Message",
    "Opaque",
    "Phase",
    "Prefill",
    "Rate",
    "Reasoning",
    "Refusal",
    "Reply",
    "Request",
    "Settings",
    "SetupError",
    "SideCallError",
    "SideClient",
    "Stage",
    "StageSettings",
    "StageSpec",
    "StopCheck",
    "Text",
    "Tokens",
    "ToolCall",
    "Usage",
    "continuation",
    "csv_cell",
    "enumerated_values",
    "estimate_tokens",
    "find_answer",
    "find_numbers",
    "forget_prefill",
    "format_number",
    "hookimpl",
    "html_report",
    "plain_console",
    "prefilled",
    "printable",
    "rate",
    "read_decision",
    "same_answer",
    "spelt_numbers",
    "split_marker",
    "split_steps",
    "states_answer",
    "thinking_switch",
    "thought_again",
    "working_prefill",
]
