"""cotgate's public API: all that a plugin may import."""

from cotgate.batch.cells import csv_cell
from cotgate.batch.reader import BatchFile
from cotgate.batch.rows import BadRow, BatchRow, Columns
from cotgate.checks.abilities import (
    continuation,
    forget_prefill,
    gives_logprobs,
    prefilled,
    thinking_switch,
    thought_again,
    working_prefill,
)
from cotgate.checks.finding import Finding
from cotgate.checks.judge import ask_judge, excerpt
from cotgate.checks.maths import same_answer
from cotgate.checks.nli import DEFAULT_NLI_MODEL, Nli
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
from cotgate.text.answers import Answer, find_answer, is_pleasantry, opening_answer
from cotgate.text.decisions import concludes, echoes, read_decision, states_answer
from cotgate.text.fields import (
    all_fields,
    canonical,
    deciding_fields,
    enumerated_values,
    is_free_text_name,
    json_in,
    leaves,
    opening_json,
    same_field,
)
from cotgate.text.jsontext import Json
from cotgate.text.labels import named_labels, normalise
from cotgate.text.numbers import find_numbers, format_number, spelt_numbers
from cotgate.text.steps import split_marker, split_steps
from cotgate.text.tokens import Tokens, estimate_tokens
from cotgate.upstreams.profiles import Prefill

__all__ = [
    "DEFAULT_NLI_MODEL",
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
    "Nli",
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
    "all_fields",
    "ask_judge",
    "canonical",
    "concludes",
    "continuation",
    "csv_cell",
    "deciding_fields",
    "echoes",
    "enumerated_values",
    "estimate_tokens",
    "excerpt",
    "find_answer",
    "find_numbers",
    "forget_prefill",
    "format_number",
    "gives_logprobs",
    "hookimpl",
    "html_report",
    "is_free_text_name",
    "is_pleasantry",
    "json_in",
    "leaves",
    "named_labels",
    "normalise",
    "opening_answer",
    "opening_json",
    "plain_console",
    "prefilled",
    "printable",
    "rate",
    "read_decision",
    "same_answer",
    "same_field",
    "spelt_numbers",
    "split_marker",
    "split_steps",
    "states_answer",
    "thinking_switch",
    "thought_again",
    "working_prefill",
]
