"""Decisions that a sentence gives with no mark: an option, a label on offer, or a quantity."""

import re
from dataclasses import replace

from cotgate.text.comparison import formulas
from cotgate.text.comparison.options import chosen_options
from cotgate.text.comparison.phrases import word_count
from cotgate.text.comparison.terms import tidy
from cotgate.text.cues import CONNECTIVE, MINUS, NEGATION, REASON
from cotgate.text.decision import Decision
from cotgate.text.extraction.sentences import LONGEST_STATEMENT, Sentence, cut_out, kind_of
from cotgate.text.labels import named_labels, normalise
from cotgate.text.languages import month_names
from cotgate.text.numbers import spelt_numbers
from cotgate.text.question import Question
from cotgate.text.steps import literal_spans, split_marker

_FIGURE = re.compile(r"\d+(?:[.,]\d+)*|[¼-¾⅐-⅞π]")
_BEFORE_FIGURE = re.compile(
    r"(?:(?i:\b(?:at (?:least|most)|(?:more|less|fewer) than|up to|over|under|between|either))[ ]"
    rf"|{MINUS}|[$€£¥₹≈<>≤≥±] ?|[!-)+-9;?-~–−√]|(?<=\S) [-+*/×] )\Z"
)
_RATES = re.compile(
    r"\d ?(?:/|out of|von|sur|de) ?(?:5|10|100)\b|\b(?:rate|score)\b", re.IGNORECASE
)
_OPTION = re.compile(
    r"(?:(?i:options?|choices?|is|are|be|with|choose|pick|select|ist)[\s:*]{1,8}|[选選是为為：]|(?=\())"
    r"(?P<letter>\(?[A-J])(?![A-Za-z0-9'’-])(?!(?<=[AI]) (?!is\b|or\b|and\b)[a-z])"
)
_IS_RIGHT = re.compile(
    r"\(?\b([A-J])\)?\**(?= is (?:the )?(?:correct|right|best|answer)|正确|正確)"
)
_REJECTS = re.compile(r"\b(?:wrong|incorrect|false|ruled? out|eliminat\w+|tempting)\b|错|錯", re.I)
_CLAUSE = re.compile(r"[,;，；] ?(?:but|so|thus|therefore|hence|leaving|所以|因此)|\bbut\b", re.I)
# "It is a positive review" picks a label, where "the only positive note" mentions one.
_PICKS = re.compile(
    r"(?:\b(?:is|are|be|as|seems?|sounds?|looks?|appears?|feels?|but|say|choose|pick|select|give"
    r"|go with|makes it|under|into|belongs (?:to|in)|ist|est|es)|['’]s|[:：是为為]|\*\*)"
    r"(?: (?:an?|the|very|quite|rather|overall|therefore|thus|to be|most|\w+ly)\b){0,3}"
    r"[\s\"'“*]*\Z",
    re.IGNORECASE,
)
_IS_PICKED = re.compile(
    r"\W{0,3} ?(?:is|would be) (?:the )?(?:correct|right|best|most|answer)|\W*[A-J]\)"
)
_AFTER_PICK = re.compile(r"[,;:(，—]|\b(?:because|since|as|due|with|in|given|and|but)\b")
_YES_NO = re.compile(r"\W{0,3}(yes|no)(?=\W{0,2}(?:[,.!:;—–-]|$))", re.IGNORECASE)


def value_in(
    sentence: Sentence, question: Question, *, computed: bool = False, stated: bool = False
) -> Decision | None:
    """`computed` says that the reply did sums, so that a number may be its answer. `stated` says
    that the sentence follows a label, so that an option in it is chosen and not just mentioned.
    """
    if len(sentence.text) > LONGEST_STATEMENT or sentence.text.endswith(("?", "？")):
        return None
    found = choice_in(sentence, question, stated=stated) if question.options else None
    if found is None and (question.labels or not question.asks_quantity):
        found = _label_in(sentence, question, stated)
    if found is None and not question.labels:
        concluded = computed and CONNECTIVE.match(sentence.text, _body(sentence))
        counts = question.asks_quantity or concluded
        found = _quantity_in(sentence, question) if counts else rating_in(sentence, question)
    return found or _label_in(sentence, question, stated)


def rating_in(sentence: Sentence, question: Question) -> Decision | None:
    """Such as "Overall I give it 4/5", where a rating was asked for."""
    rates = _RATES.search(sentence.text) and re.search(r"(?i)\b(?:rat|scor|grad)", question.text)
    return _quantity_in(sentence, question) if rates else None


def bare_value(sentence: Sentence, question: Question) -> Decision | None:
    """A sentence that is an option, a quantity or a label on offer, and nothing else."""
    text = sentence.text
    if len(text) > LONGEST_STATEMENT or formulas.has_working(text):
        return None
    plain, kind = tidy(text), kind_of(text, question)
    offered = normalise(plain) in {normalise(label) for each in question.offered for label in each}
    figure = re.match(r"[-±$€£¥(]{0,2}\d", plain) and word_count(plain) <= 3
    listed = split_marker(text)[0].strip("* ") and kind != "choice"
    if (kind in ("choice", "maths") or offered or figure) and not listed:
        start = text.index("**") + 2 if re.match(r"\W?\s?\*\*", text) else 0
        return cut_out(sentence, 0, start, len(text), question)
    return None


def choice_in(sentence: Sentence, question: Question, *, stated: bool = False) -> Decision | None:
    """The options that the last clause picks, so not those that an earlier one rejects."""
    text = sentence.text
    reason = REASON.search(text)
    end = reason.start() if reason and reason.start() else len(text)
    clause = max([0, *(found.end() for found in _CLAUSE.finditer(text, 0, end))])
    several = len(set(re.findall(r"\([A-J]\)", text[clause:end]))) > 1
    if several and not chosen_options(tidy(text[text.index("(", clause) : end]), question):
        return None
    if right := list(_IS_RIGHT.finditer(text, clause, end)):
        alone = len(set(re.findall(r"\b[A-J]\b(?! [a-z]{3})", text[clause:end]))) <= 1
        return cut_out(sentence, 0, *right[0].span(1), question) if alone else None
    if (after := re.search(r" \(([A-J])\)\W*$", text[:end])) and (
        words := _mention(sentence, question.options.get(after[1], after[1]), question, stated)
    ):
        return words
    found = _OPTION.search(text, clause, end) or re.compile(r" ?(?P<letter>\(?[A-J])\b").match(
        text, clause
    )
    if found and not _REJECTS.search(text, clause, end):
        start = found.start("letter")
        picked = chosen_options(tidy(text[start:end]), question)
        if picked and not NEGATION.search(text, clause, start):
            return cut_out(sentence, start, start, end, question, marked=False)
    named = named_labels(text[clause:end], [w for w in question.options.values() if normalise(w)])
    refuses = NEGATION.search(text, clause, end) or _REJECTS.search(text, clause, end)
    return (
        _mention(sentence, named[0], question, stated) if len(named) == 1 and not refuses else None
    )


def _label_in(sentence: Sentence, question: Question, stated: bool) -> Decision | None:
    text = sentence.text
    for offered in question.offered:
        if offered == ("yes", "no"):
            # "No" turns up in any prose, so it counts only where a sentence opens with it.
            connective = CONNECTIVE.match(text, _body(sentence))
            if word := _YES_NO.match(text, connective.end() if connective else _body(sentence)):
                return cut_out(sentence, word.start(1), *word.span(1), question)
        elif len(named := named_labels(text, offered)) == 1:
            return _mention(sentence, named[0], question, stated)
    return None


def _mention(sentence: Sentence, label: str, question: Question, stated: bool) -> Decision | None:
    words = r"[\W_]{0,3}".join(map(re.escape, re.findall(r"[^\s_/-]+", label.strip(" ."))))
    places = list(re.finditer(rf"(?<![A-Za-z]){words}(?![A-Za-z])", sentence.text, re.IGNORECASE))
    if not places:
        return None
    start, end = places[-1].span()
    clause = re.split(r"[,;，]|\bbut\b", sentence.text[:start])[-1]
    if NEGATION.search(clause) or NEGATION.match(sentence.text[end:].removeprefix("では")):
        return None
    rest = sentence.text[end:]
    # Outside English only its place shows that it is the verdict.
    ends = question.language != "en" and word_count(rest) <= 1.5
    picked = _PICKS.search(sentence.text[max(0, start - 60) : start]) or _IS_PICKED.match(rest)
    opens = stated and word_count(sentence.text[:start]) <= 1
    # In "a mesh kit is the better buy", the label is only a part of what is picked.
    whole = word_count(_AFTER_PICK.split(rest)[0]) <= 2 or _IS_PICKED.match(rest)
    if not (whole and (picked or ends or opens)):
        return None
    found = cut_out(sentence, start, start, end, question, marked=False)
    return found and replace(found, subject="")


def _quantity_in(sentence: Sentence, question: Question) -> Decision | None:
    """From the first figure that is not the question's own, to the end of the sentence."""
    text, body = sentence.text, _body(sentence)
    reason = REASON.search(text, body)
    end = reason.start() if reason and reason.start() > body else len(text)
    figures = list(_FIGURE.finditer(text, body, end))
    starts = [figure.start() for figure in figures if not _is_premise(figure, question)]
    starts = starts or [figure.start() for figure in figures]
    starts = starts or [n.start for n in spelt_numbers(text[:end]) if n.value != 1]
    if not starts:
        return None
    bold = [s for s in starts if text.count("**", 0, s) % 2]
    first = figures[0].start() if formulas.has_working(text[:end]) else (bold or starts)[0]
    start = _start_of_value(text, first, body, question)
    if NEGATION.search(re.split(r"[,;，]", text[:start])[-1]):
        return None
    found = cut_out(sentence, start, start, end, question, marked=False)
    return found if found and found.kind != "prose" else None


def _is_premise(figure: re.Match[str], question: Question) -> bool:
    """Whether the question has this figure, as in "in 3 days", and it opens no list of results."""
    listed = re.compile(r" \w+(?:,| and) \W?\d").match(figure.string, figure.end())
    joined = re.compile(r"\S?\d|[^\s,.，\w]|π").match(figure.string, figure.end())
    return question.mentions(figure[0]) and not (listed or joined)


def _start_of_value(text: str, start: int, body: int, question: Question) -> int:
    """Before a figure may stand its sign, its currency, its month, or the rest of a formula."""
    for opens, closes, _ in literal_spans(text):
        if opens <= start < closes:
            return opens
    while start > body and (more := _BEFORE_FIGURE.search(text[max(body, start - 16) : start])):
        start -= len(more[0])
    word = re.search(r"(\w+)\.? \Z", text[max(body, start - 16) : start])
    month = word and word[1][0].isupper() and word[1].lower() in month_names(question.language)
    return start - len(word[0]) if word and month else start


def _body(sentence: Sentence) -> int:
    return len(split_marker(sentence.text)[0])
