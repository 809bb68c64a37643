"""cotgate's public API: all that a plugin may import."""

from cotgate.background import off_loop_if_long
from cotgate.batch.cells import csv_cell
from cotgate.batch.conversations import Conversation, Conversations
from cotgate.batch.encoding import read_text
from cotgate.batch.reader import BatchFile
from cotgate.batch.rows import BadRow, BatchRow, Columns, column_name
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
from cotgate.config.base import Settings
from cotgate.config.profiles import Prefill
from cotgate.config.source import parse_options, parse_request
from cotgate.core.events import (
    Event,
    Events,
    Finish,
    Frame,
    Opaque,
    Reasoning,
    Text,
    ToolCall,
    Usage,
)
from cotgate.core.exchange import Attempt, Exchange
from cotgate.core.finding import Fact, Finding, Signal
from cotgate.core.reply import Call, Choice, Reply
from cotgate.core.request import Message, Request, with_addition, with_instruction
from cotgate.core.screening import Screen
from cotgate.errors import ConfigError, GatewayError, Refusal, SetupError
from cotgate.llm.abilities import (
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
from cotgate.llm.decisions import compare_decisions, decision_in, question_of
from cotgate.llm.grading import grade
from cotgate.llm.judge import ask_judge, excerpt, judge_messages
from cotgate.llm.local_models import (
    encodable,
    has_local_models,
    on_model_thread,
    require_local_models,
)
from cotgate.llm.nli import DEFAULT_NLI_MODEL, Nli
from cotgate.llm.side_calls import SideCallError, SideClient, StopCheck
from cotgate.llm.turns import whole_turn
from cotgate.plugin.checks import Check, CheckSettings, CheckSpec
from cotgate.plugin.exports import ExportSpec
from cotgate.plugin.flow import Flow, Services, Work
from cotgate.plugin.hooks import hookimpl
from cotgate.plugin.stages import CallNext, Phase, Stage, StageSettings, StageSpec
from cotgate.plugin.views import Meaning, View
from cotgate.protocols.chat.reasoning import reasoning_fields
from cotgate.reporting.html.page import html_report
from cotgate.reporting.rows import replacing, writing_rows
from cotgate.reporting.terminal import plain_console, printable
from cotgate.stats.intervals import Rate, clustered_mean, fisher_test, rate
from cotgate.store.history import Record
from cotgate.store.outcomes import Outcome
from cotgate.text.comparison.code import is_sql
from cotgate.text.comparison.formulas import has_working
from cotgate.text.comparison.phrases import word_count
from cotgate.text.comparison.terms import values_in
from cotgate.text.comparison.texts import Rules
from cotgate.text.cues import CONNECTIVE, NEGATION, concludes, echoes, is_pleasantry
from cotgate.text.decision import Container, Decision
from cotgate.text.delimiters import Family, opening_for, starts_with_trace
from cotgate.text.fields import json_in, leaves, opening_json, strings_in
from cotgate.text.figures import Figure, FigureValue, claimed_figures, grounded_values
from cotgate.text.filler import is_filler
from cotgate.text.finding.finder import decision_in_quote, find_decision
from cotgate.text.finding.opening import comes_first
from cotgate.text.finding.quotes import quoted_sentences
from cotgate.text.finding.reasoning import Shown, shown_steps
from cotgate.text.finding.sentences import Sentence, sentences_of
from cotgate.text.finding.structures import CALL_TAG, Structures, tagged_calls
from cotgate.text.jsontext import Json
from cotgate.text.labels import named_labels, normalise
from cotgate.text.languages import language_of
from cotgate.text.numbers import find_numbers, format_number, spelt_numbers
from cotgate.text.patterns import Regex, compile_re2, pattern_matches
from cotgate.text.question import Question
from cotgate.text.stalling import says_nothing
from cotgate.text.steps import literal_spans, split_marker, split_steps
from cotgate.text.tags import TagScanner, split_thinking
from cotgate.text.tokens import Tokens, estimate_tokens

__all__ = [
    "CALL_TAG",
    "CONNECTIVE",
    "DEFAULT_NLI_MODEL",
    "NEGATION",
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
    "Container",
    "Conversation",
    "Conversations",
    "DaysOption",
    "Decision",
    "Event",
    "Events",
    "Exchange",
    "ExportSpec",
    "Fact",
    "Family",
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
    "Question",
    "Rate",
    "Reasoning",
    "Record",
    "Refusal",
    "Regex",
    "Reply",
    "Request",
    "Resume",
    "Rules",
    "Screen",
    "Sentence",
    "Services",
    "Settings",
    "SetupError",
    "Shown",
    "SideCallError",
    "SideClient",
    "Signal",
    "Stage",
    "StageSettings",
    "StageSpec",
    "StopCheck",
    "StoreOption",
    "Structures",
    "TagScanner",
    "Text",
    "Tokens",
    "ToolCall",
    "Usage",
    "View",
    "Work",
    "ask_judge",
    "assignments",
    "audit_file",
    "claimed_figures",
    "clustered_mean",
    "column_name",
    "comes_first",
    "compare_decisions",
    "compile_re2",
    "concludes",
    "continuation",
    "csv_cell",
    "decision_in",
    "decision_in_quote",
    "echoes",
    "encodable",
    "estimate_tokens",
    "excerpt",
    "find_decision",
    "find_numbers",
    "fisher_test",
    "forget_prefill",
    "format_number",
    "gives_logprobs",
    "grade",
    "grounded_values",
    "has_local_models",
    "has_working",
    "hookimpl",
    "html_report",
    "is_filler",
    "is_pleasantry",
    "is_sql",
    "json_in",
    "judge_messages",
    "language_of",
    "leaves",
    "left_thinking",
    "literal_spans",
    "named_labels",
    "normalise",
    "off_loop_if_long",
    "on_model_thread",
    "opening_for",
    "opening_json",
    "parse_options",
    "parse_request",
    "pattern_matches",
    "plain_console",
    "prefilled",
    "printable",
    "question_of",
    "quoted_sentences",
    "rate",
    "read_outcomes",
    "read_records",
    "read_text",
    "reasoning_fields",
    "replacing",
    "require_local_models",
    "says_nothing",
    "sentences_of",
    "shown_steps",
    "side_client",
    "spelt_numbers",
    "split_marker",
    "split_steps",
    "split_thinking",
    "starts_with_trace",
    "strings_in",
    "tagged_calls",
    "thinking_switch",
    "thinks_privately",
    "thought_again",
    "token_logprobs",
    "values_in",
    "whole_turn",
    "with_addition",
    "with_instruction",
    "word_count",
    "working_prefill",
    "working_resume",
    "writing_rows",
]
