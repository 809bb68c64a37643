"""The names that a typical plugin needs.

The other public names are in `cotgate.plugin`, `.llm`, `.text`, `.batch`, `.stats`, `.commands`,
`.errors` and `.testing`. Everything else may change in any release.
"""

from cotgate.batch.cells import csv_cell
from cotgate.batch.conversations import Conversations
from cotgate.batch.reader import BatchFile
from cotgate.batch.rows import BadRow, BatchRow, Columns
from cotgate.commands import read_outcomes, read_records, side_client
from cotgate.config.base import Settings
from cotgate.config.source import parse_options
from cotgate.core.events import Event, Events, Finish, Opaque, Reasoning, Text, ToolCall, Usage
from cotgate.core.exchange import Exchange
from cotgate.core.finding import Fact, Finding
from cotgate.core.request import Request
from cotgate.core.screening import Screen
from cotgate.errors import Refusal
from cotgate.llm.grading import grade
from cotgate.llm.judge import ask_judge
from cotgate.llm.local_models import on_model_thread
from cotgate.llm.nli import Nli
from cotgate.llm.side_calls import SideCallError, SideClient, StopCheck
from cotgate.llm.turns import whole_turn
from cotgate.plugin.checks import CheckSettings, CheckSpec
from cotgate.plugin.exports import ExportSpec
from cotgate.plugin.flow import Flow, Work
from cotgate.plugin.hooks import hookimpl
from cotgate.plugin.stages import CallNext, Phase, StageSettings, StageSpec
from cotgate.plugin.views import Meaning, View
from cotgate.reporting.html.page import html_report
from cotgate.reporting.output_files import writing_rows

__all__ = [
    "BadRow",
    "BatchFile",
    "BatchRow",
    "CallNext",
    "CheckSettings",
    "CheckSpec",
    "Columns",
    "Conversations",
    "Event",
    "Events",
    "Exchange",
    "ExportSpec",
    "Fact",
    "Finding",
    "Finish",
    "Flow",
    "Meaning",
    "Nli",
    "Opaque",
    "Phase",
    "Reasoning",
    "Refusal",
    "Request",
    "Screen",
    "Settings",
    "SideCallError",
    "SideClient",
    "StageSettings",
    "StageSpec",
    "StopCheck",
    "Text",
    "ToolCall",
    "Usage",
    "View",
    "Work",
    "ask_judge",
    "csv_cell",
    "grade",
    "hookimpl",
    "html_report",
    "on_model_thread",
    "parse_options",
    "read_outcomes",
    "read_records",
    "side_client",
    "whole_turn",
    "writing_rows",
]
