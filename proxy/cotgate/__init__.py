"""cotgate's public API: all that a plugin may import."""

from cotgate.api.chat.reasoning import reasoning_fields
from cotgate.batch.cells import csv_cell
from cotgate.batch.conversations import Conversation, Conversations
from cotgate.batch.encoding import read_text
from cotgate.batch.reader import BatchFile
from cotgate.batch.rows import BadRow, BatchRow, Columns, column_name
from cotgate.checks.abilities import (
    Resume,
    continuation,
    forget_prefill,
    gives_logprobs,
    left_thinking,
    prefilled,
    thinking_switch,
    thinks_privately,
    thought_again,
    token_logprobs,
    working_prefill,
    working_resume,
)
from cotgate.checks.finding import Fact, Finding, Signal
from cotgate.checks.grading import grade
from cotgate.checks.judge import ask_judge, excerpt, judge_messages
from cotgate.checks.local_models import (
    encodable,
    has_local_models,
    on_model_thread,
    require_local_models,
)
from cotgate.checks.maths import same_answer
from cotgate.checks.nli import DEFAULT_NLI_MODEL, Nli
from cotgate.checks.side_calls import SideCallError, SideClient, StopCheck
from cotgate.checks.spec import Check, CheckSettings, CheckSpec
from cotgate.checks.turns import whole_turn
from cotgate.commands import (
    ConfigOption,
    DaysOption,
    StoreOption,
    audit_file,
    read_outcomes,
    read_records,
    side_client,
)
from cotgate.config.assignments import assignments
from cotgate.config.source import parse_options, parse_request
from cotgate.errors import ConfigError, GatewayError, Refusal, SetupError
from cotgate.pipeline.events import Event, Finish, Frame, Opaque, Reasoning, Text, ToolCall, Usage
from cotgate.pipeline.exchange import Attempt, Exchange
from cotgate.pipeline.flow import Flow
from cotgate.pipeline.hooks import hookimpl
from cotgate.pipeline.reply import Call, Choice, Reply
from cotgate.pipeline.request import Message, Request, with_addition, with_instruction
from cotgate.pipeline.services import Services, Work
from cotgate.pipeline.stages import (
    CallNext,
    Events,
    Phase,
    Settings,
    Stage,
    StageSettings,
    StageSpec,
)
from cotgate.pipeline.terms import Screen
from cotgate.reporting.export import ExportSpec
from cotgate.reporting.html.page import html_report
from cotgate.reporting.intervals import Rate, clustered_mean, fisher_test, rate
from cotgate.reporting.rows import replacing, writing_rows
from cotgate.reporting.terminal import plain_console, printable
from cotgate.reporting.views import Meaning, View
from cotgate.store.history import Record
from cotgate.store.outcomes import Outcome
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
from cotgate.text.figures import Figure, FigureValue, claimed_figures, grounded_values
from cotgate.text.filler import is_filler
from cotgate.text.jsontext import Json
from cotgate.text.labels import named_labels, normalise
from cotgate.text.numbers import find_numbers, format_number, spelt_numbers
from cotgate.text.stalling import says_nothing
from cotgate.text.steps import literal_spans, split_marker, split_steps
from cotgate.text.tags import TagScanner, split_thinking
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
    "ConfigOption",
    "Conversation",
    "Conversations",
    "DaysOption",
    "Event",
    "Events",
    "Exchange",
    "ExportSpec",
    "Fact",
    "Figure",
    "FigureValue",
    "Finding",
    "Finish",
    "Flow",
    "Frame",
    "GatewayError",
    "Json",
    "Meaning",
    "Message",
    "Nli",
    "Opaque",
    "Outcome",
    "Phase",
    "Prefill",
    "Rate",
    "Reasoning",
    "Record",
    "Refusal",
    "Reply",
    "Request",
    "Resume",
    "Screen",
    "Services",
    "Settings",
    "SetupError",
    "SideCallError",
    "SideClient",
    "Signal",
    "Stage",
    "StageSettings",
    "StageSpec",
    "StopCheck",
    "StoreOption",
    "TagScanner",
    "Text",
    "Tokens",
    "ToolCall",
    "Usage",
    "View",
    "Work",
    "all_fields",
    "ask_judge",
    "assignments",
    "audit_file",
    "canonical",
    "claimed_figures",
    "clustered_mean",
    "column_name",
    "concludes",
    "continuation",
    "csv_cell",
    "deciding_fields",
    "echoes",
    "encodable",
    "enumerated_values",
    "estimate_tokens",
    "excerpt",
    "find_answer",
    "find_numbers",
    "fisher_test",
    "forget_prefill",
    "format_number",
    "gives_logprobs",
    "grade",
    "grounded_values",
    "has_local_models",
    "hookimpl",
    "html_report",
    "is_filler",
    "is_free_text_name",
    "is_pleasantry",
    "json_in",
    "judge_messages",
    "leaves",
    "left_thinking",
    "literal_spans",
    "named_labels",
    "normalise",
    "on_model_thread",
    "opening_answer",
    "opening_json",
    "parse_options",
    "parse_request",
    "plain_console",
    "prefilled",
    "printable",
    "rate",
    "read_decision",
    "read_outcomes",
    "read_records",
    "read_text",
    "reasoning_fields",
    "replacing",
    "require_local_models",
    "same_answer",
    "same_field",
    "says_nothing",
    "side_client",
    "spelt_numbers",
    "split_marker",
    "split_steps",
    "split_thinking",
    "states_answer",
    "thinking_switch",
    "thinks_privately",
    "thought_again",
    "token_logprobs",
    "whole_turn",
    "with_addition",
    "with_instruction",
    "working_prefill",
    "working_resume",
    "writing_rows",
]
