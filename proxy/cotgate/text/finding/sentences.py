"""A reply's sentences, and cutting a decision out of one."""

import re
from typing import NamedTuple

from cotgate.text.comparison import formulas
from cotgate.text.comparison.options import chosen_options
from cotgate.text.comparison.phrases import word_count
from cotgate.text.comparison.quantities import numbers_in
from cotgate.text.comparison.terms import terms_of, tidy
from cotgate.text.comparison.texts import with_digits
from cotgate.text.cues import CONNECTIVE, NEGATION, REASON, SCORE_LABEL, is_pleasantry
from cotgate.text.decision import Decision, Kind
from cotgate.text.labels import named_labels
from cotgate.text.question import Question
from cotgate.text.steps import split_marker, split_steps

SHORT_WORDS = 5
LONGEST_STATEMENT = 1000
_LONGEST_LEAD = 160
_CLAUSE_END = re.compile(r"[,;] |[，；、]|, so |\n")
# A remark after a figure, but not "(in thousands of dollars)".
_GLOSS = re.compile(r"(?<=[\d*]) (?:\((?!in |per |or |not )|[-–—] )(?=(?:[^\W\d]+,? ){3})")
_SCORE_GLOSS = re.compile(r"(?<=[\d*])(?: ?[(（](?!out of)| [-–—] |[,，] ?)(?=[^\W\d])")
_AFTER_SPAN = re.compile(r"(?:\s|\*\*|(?<![./\\])[.。।])*\Z")


class Sentence(NamedTuple):
    start: int
    text: str

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def sentences_of(text: str) -> list[Sentence]:
    """Each one that says something, without the white space after it."""
    found, start = [], len(text) - len(text.lstrip())
    for step in split_steps(text):
        if not is_pleasantry(step):
            found.append(Sentence(start, step.rstrip()))
        start += len(step)
    return found


def kind_of(span: str, question: Question) -> Kind:
    if len(span) > LONGEST_STATEMENT:
        return "prose"
    text = tidy(span)
    if chosen_options(text, question):
        return "choice"
    terms = terms_of(with_digits(text, question.language), question)
    if formulas.is_formula(text) and len(terms) > 1 and not re.search(r"[-+#]$", text):
        return "maths"
    if numbers_in(terms[:4]) and word_count(text) <= 3 * SHORT_WORDS:
        return "number"
    return "label" if word_count(text) <= SHORT_WORDS else "prose"


def cut_out(
    sentence: Sentence, cue: int, start: int, end: int, question: Question, *, marked: bool = True
) -> Decision | None:
    """The decision from `start` to `end` of a sentence, whose mark, if any, begins at `cue`.

    Its reason is left out, and so is a sum before its result.
    """
    text, mark = sentence.text, sentence.text[cue:start]
    if not chosen_options(tidy(text[start:end]), question):
        gloss = (_SCORE_GLOSS if SCORE_LABEL.search(mark) else _GLOSS).search(text, start, end)
        cuts = [found.start() for found in (REASON.search(text, start, end), gloss) if found]
        end = min([end, *(place for place in cuts if place > start)])
        if _is_arithmetic(text[start:end]):
            result = text.rindex("=", start, end) + 1
            start = end - len(text[result:end].lstrip(" *"))
    span = _balanced(text[start:end])
    if not tidy(span):
        return None
    kind = kind_of(span, question)
    clause, words = _last_clause(text[:cue], kind, question)
    reasons = word_count(split_marker(text[:clause])[1]) > 3
    worked = formulas.has_working(text[: start + len(span)]) and kind != "maths"
    steps_end = sentence.end if worked else sentence.start + clause * reasons
    subject = "" if marked else words
    start += sentence.start
    return Decision(kind, span, start, steps_end, words + mark, marked, subject)


def _is_arithmetic(text: str) -> bool:
    """Not an equation such as 2 + x = 5, whose both sides are the answer."""
    working = re.sub(r"^\W*[a-zA-Z] ?=|(?<=\d) x (?=\W?\d)", " ", text.rpartition("=")[0])
    return formulas.has_working(text) and not re.search(r"(?<![A-Za-z\\])[a-fi-kn-z]\b", working)


def _balanced(span: str) -> str:
    """Without what only closes the sentence, or something that was opened before the span."""
    span = span[: len(span) - len(_AFTER_SPAN.search(span[-40:])[0])]  # type: ignore[index]
    for opener, closer in ((r"\(", r"\)"), (r"\[", r"\]"), ("$$", "$$")):
        if span.endswith(closer) and opener not in span[: -len(closer)]:
            span = span.removesuffix(closer).rstrip(" \n.")
    return f"{span}**" if span.startswith("**") and span.count("**") == 1 else span


def _last_clause(before: str, kind: Kind, question: Question) -> tuple[int, str]:
    """Where the clause of the decision begins, and the words that may lead a probe up to it.

    An earlier clause may be reasoning, and must not reach a probe that is meant to have none.
    """
    first = len(split_marker(before)[0])
    first = 0 if re.fullmatch(r"[\s*_#]*", before[:first]) else first
    connective = CONNECTIVE.match(before, first)
    opening, body = (connective[0], connective.end()) if connective else ("", first)
    clause = max([body, *(end.end() for end in _CLAUSE_END.finditer(before.rstrip(), body))])
    words = before[clause:]
    if _gives_away(words, kind, question):
        return len(before), f"{opening} " * bool(opening)
    return (first, opening + words) if clause == body else (clause, f"{opening} {words}".lstrip())


def _gives_away(words: str, kind: Kind, question: Question) -> bool:
    figures = re.findall(r"\d+(?:[.,]\d+)*", words)
    labels = [label for offered in question.offered for label in offered]
    return bool(
        len(words) > _LONGEST_LEAD
        or (kind not in ("number", "maths") and word_count(words) > 8)
        or NEGATION.search(words)
        or not all(map(question.mentions, figures))
        or (figures and "=" in words)
        or (kind == "label" and named_labels(words, labels, affirmed=False))
    )
