"""Reading text: traces, steps, numbers and decisions. Nothing here does I/O."""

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
    "NEGATION",
    "Container",
    "Decision",
    "Family",
    "Figure",
    "FigureValue",
    "Json",
    "Question",
    "Regex",
    "Rules",
    "Sentence",
    "Shown",
    "Structures",
    "TagScanner",
    "Tokens",
    "claimed_figures",
    "comes_first",
    "compile_re2",
    "concludes",
    "decision_in_quote",
    "echoes",
    "estimate_tokens",
    "find_decision",
    "find_numbers",
    "format_number",
    "grounded_values",
    "has_working",
    "is_filler",
    "is_pleasantry",
    "is_sql",
    "json_in",
    "language_of",
    "leaves",
    "literal_spans",
    "named_labels",
    "normalise",
    "opening_for",
    "opening_json",
    "pattern_matches",
    "quoted_sentences",
    "says_nothing",
    "sentences_of",
    "shown_steps",
    "spelt_numbers",
    "split_marker",
    "split_steps",
    "split_thinking",
    "starts_with_trace",
    "strings_in",
    "tagged_calls",
    "values_in",
    "word_count",
]
