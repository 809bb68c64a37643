"""Which of the places that may hold a reply's decision does hold it."""

import re

from cotgate.text.comparison.decisions import same_decision
from cotgate.text.comparison.formulas import has_working
from cotgate.text.comparison.phrases import word_count
from cotgate.text.comparison.texts import Rules
from cotgate.text.cues import CONNECTIVE, HEDGE, SCORE_LABEL, SECOND_THOUGHT, is_commentary
from cotgate.text.decision import Decision
from cotgate.text.fields import json_in, last_json
from cotgate.text.finding import blocks
from cotgate.text.finding.closing import bare_value, value_in
from cotgate.text.finding.marks import LABEL, marked_in
from cotgate.text.finding.sentences import SHORT_WORDS, Sentence, cut_out, sentences_of
from cotgate.text.finding.structures import CALL_TAG, Structures, tagged_calls
from cotgate.text.question import Question
from cotgate.text.steps import split_marker

_OPENING_OF_JSON = re.compile(r"(?:```\w{0,9}\s{0,4}|<[\w-]{1,30}>\s{0,4})\Z")
_STRONG_MARK = re.compile(r"answer|antwort|答案|[:：{>\]#\n]|\[\[|\*\*", re.IGNORECASE)
_MOST_SENTENCES = 200


def find_decision(text: str, question: Question, *, reasoned: bool = False) -> Decision | None:
    """Where the reply decides; None if rules can't tell.

    `reasoned` says that the reasoning came before this text, which may then decide anywhere in it.
    """
    structures = Structures(question, reasoned)
    if calls := tagged_calls(text):
        return structures.in_calls(calls, text.index(CALL_TAG))
    structure, structure_end = _json(text, structures)
    if structure and not text[structure_end:].strip(" \t\r\n`"):
        return structure
    sentences = sentences_of(text)
    if not sentences:
        return None
    action, code = blocks.action_in(text), blocks.code_in(text, question)
    block, block_end = action or structure or code, structure_end
    if block is not structure and block:
        block_end = block.end
    outside = [each for each in sentences if not block or each.end > block_end + len("\n```")]
    outside = [
        Sentence(max(s.start, block_end), text[max(s.start, block_end) : s.end]) for s in outside
    ]
    mark = _last_mark(outside, question)
    if block and not (mark and _is_strong(mark)):
        # Code may be only the way to a number.
        number = outside and question.asks_quantity and block is code and block.syntax != "sql"
        return (number and _concluded(outside[-1], question)) or block
    lines = blocks.labelled_lines(text, question)
    overrules = not mark or (lines and mark.end <= lines.steps_end and not _is_strong(mark))
    if lines and (lines.kind == "fields" or overrules):
        return lines
    if mark:
        return _unless_overtaken(mark, text, sentences, question)
    return _unmarked(text, sentences, question, reasoned=reasoned)


def comes_first(decision: Decision, text: str, question: Question) -> bool:
    """Whether the reply plainly opens with its decision, and only then explains it."""
    if decision.kind == "json":
        located = last_json(text)
        after = text[located.end :] if located else ""
        explained = decision.explained_after or word_count(after) > SHORT_WORDS
        return explained and not sentences_of(text[: decision.start])
    if decision.kind == "code":
        # Comments may be its reasoning, and other code than a query may be only the working.
        asked = decision.syntax == "sql" or re.search(r"(?i)\b(?:write|implement)\b", question.text)
        plain = asked and not re.search(r"(?m)^\s*(?:--|#|//|/\*)", decision.text)
        alone = not sentences_of(text[: decision.steps_end]) and text.count("```") <= 2
        return bool(plain and alone and _explains(text[decision.end :]))
    sentences = sentences_of(text)
    opening = _plain_opening(text, sentences, question) if decision.is_short else None
    return bool(
        opening
        and same_decision(opening, decision, Rules(question))
        and word_count(text[opening.end :]) > 2
        and (decision.start > opening.start or _explains(text[opening.end :]))
    )


def decision_in_quote(sentence: Sentence, question: Question) -> Decision | None:
    """The decision in a sentence that is known to hold it."""
    found = marked_in(sentence, question, closing=True) or value_in(sentence, question)
    return found or _whole(sentence, question)


def _explains(rest: str) -> bool:
    return word_count(
        " ".join(each.text for each in sentences_of(rest))
    ) > 1 and not SECOND_THOUGHT.search(rest)


def _json(text: str, structures: Structures) -> tuple[Decision | None, int]:
    """With where it ends."""
    located = last_json(text)
    if located is None:
        whole = None if re.fullmatch(r"\s*\[\[[^,]*\]\]\s*", text) else json_in(text)
        return (structures.in_json(whole) if whole and "```" not in text else None), len(
            text
        ) * bool(whole)
    before = text[max(0, located.start - 50) : located.start]
    opener = _OPENING_OF_JSON.search(before)
    lead = opener[0] if opener else ""
    in_code = text.count("```", 0, located.start) % 2 and not lead
    quoted = text[located.start : located.end] in structures.question.text and located.start
    if in_code or (quoted and text[located.end :].strip(" \n`")) or blocks.action_in(text):
        return None, 0
    closer = re.compile(r"\s*(?:```|</[\w-]+>)?").match(text, located.end)
    found = structures.in_json(located.value, located.start - len(lead), lead)
    return found, closer.end() if closer and found else 0


def _last_mark(sentences: list[Sentence], question: Question) -> Decision | None:
    looked_at = [*sentences[:-_MOST_SENTENCES][:1], *sentences[-_MOST_SENTENCES:]]
    for sentence in reversed(looked_at):
        if found := marked_in(sentence, question, closing=sentence is sentences[-1]):
            return found
    return None


def _is_strong(mark: Decision) -> bool:
    """Steps say "the result is" and "the score is" too."""
    return not mark.lead.strip() or bool(_STRONG_MARK.search(mark.lead))


def _unless_overtaken(
    mark: Decision, text: str, sentences: list[Sentence], question: Question
) -> Decision | None:
    """A reply may go on to another decision. If that can't be read, neither stands."""
    last = sentences[-1]
    if last.start < mark.end:
        return mark
    rethinks = SECOND_THOUGHT.search(text, mark.end)
    if SCORE_LABEL.search(mark.lead) and _is_strong(mark) and not rethinks:
        return mark
    computed = mark.is_quantity
    closing = bare_value(last, question) or value_in(last, question, computed=computed)
    if closing and same_decision(mark, closing, Rules(question)):
        return mark if _is_strong(mark) else closing
    concludes = CONNECTIVE.match(split_marker(last.text)[1])
    restates = re.search(rf"(?<!\w){re.escape(mark.text)}(?!\w)", last.text, re.IGNORECASE)
    if rethinks or not _is_strong(mark) or (concludes and closing and not restates):
        return closing or _concluded(last, question)
    if mark.start > sentences[0].end or restates:
        return mark
    figures = re.findall(r"\d+(?:[.,]\d+)*", last.text) if mark.is_quantity else []
    rival = closing and not closing.is_quantity and closing.kind == mark.kind != "choice"
    if rival or concludes or not all(map(question.mentions, figures)):
        return closing
    return mark


def _unmarked(
    text: str, sentences: list[Sentence], question: Question, *, reasoned: bool
) -> Decision | None:
    last, rows = sentences[-1], text.rstrip().rpartition("\n")
    if len(sentences) == 1 and word_count(last.text) < SHORT_WORDS and not LABEL.search(text):
        short = not has_working(last.text) and not CONNECTIVE.match(last.text)
        if found := bare_value(last, question) or value_in(last, question):
            return found
        if short and not last.text.endswith("?"):
            return cut_out(last, 0, 0, len(last.text), question)
    if opening := _plain_opening(text, sentences, question):
        return _unless_overtaken(opening, text, sentences, question)
    closing_line = Sentence(len(rows[0] + rows[1]), rows[2])
    labelled = blocks.LABELLED_LINE.fullmatch(last.text)
    if labelled and is_commentary(labelled["label"]) and len(sentences) > 1:
        return None
    if labelled and blocks.is_field(labelled, question):
        return cut_out(last, 0, labelled.start("value"), len(last.text), question)
    computed = any(has_working(each.text) for each in sentences[-_MOST_SENTENCES:])
    found = (
        bare_value(last, question)
        or (last.end >= closing_line.end and bare_value(closing_line, question))
        or value_in(last, question, computed=computed)
    )
    if found is None and reasoned and len(sentences) <= SHORT_WORDS:
        values = [value for each in sentences if (value := value_in(each, question))]
        found = values[0] if len(values) == 1 and not CONNECTIVE.match(last.text) else None
    return found or _concluded(last, question)


def _concluded(sentence: Sentence, question: Question) -> Decision | None:
    """A closing sentence that opens with a word such as "therefore"."""
    if not CONNECTIVE.match(split_marker(sentence.text)[1]) or sentence.text.endswith(("?", "？")):
        return None
    return value_in(sentence, question) or _whole(sentence, question)


def _whole(sentence: Sentence, question: Question) -> Decision | None:
    body = len(split_marker(sentence.text)[0].rstrip("*_"))
    connective = CONNECTIVE.match(sentence.text, body)
    start = connective.end() if connective else body
    span = sentence.text[start:].lstrip()
    lead, start = sentence.text[body : len(sentence.text) - len(span)], sentence.end - len(span)
    return Decision("prose", span, start, sentence.start, lead, False) if word_count(span) else None


def _plain_opening(text: str, sentences: list[Sentence], question: Question) -> Decision | None:
    """A first sentence that is the decision and nothing else: no working, no doubt, no premise."""
    if len(sentences) < 2:
        return None
    first = sentences[0]
    line = Sentence(first.start, first.text.partition("\n")[0].rstrip())
    found = marked_in(first, question, closing=False)
    if found and (not _is_strong(found) or found.steps_end > first.start):
        return None
    labelled = blocks.LABELLED_LINE.fullmatch(line.text)
    if not found and labelled and blocks.is_field(labelled, question):
        # The question may ask for that label, or may itself have the line as a premise.
        asked = re.search(rf"{re.escape(labelled['label'])}\W{{0,3}}[:：]", question.text)
        repeated = len(re.findall(rf"(?m)^\W*{re.escape(labelled['label'])}", text)) > 1
        if asked and not repeated and line.text.strip("* .") not in question.text:
            found = cut_out(line, 0, labelled.start("value"), len(line.text), question)
    found = found or bare_value(line, question)
    if not found and ("yes", "no") in question.offered:
        found = value_in(line, question)
        found = found if found and found.text.lower() in ("yes", "no") else None
    said = text[first.start : found.end] if found else ""
    plain = (
        found
        and found.is_short
        and not (
            has_working(said + text[found.end :].partition("\n")[0].partition(". ")[0])
            or HEDGE.search(said)
        )
    )
    restated = found and found.kind == "maths" and not found.lead.strip("*")
    return found if plain and not restated else None
