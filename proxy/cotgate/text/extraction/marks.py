"""Decisions that a sentence marks: with a box, a tag, brackets or a label that we know."""

import re
from dataclasses import replace

from cotgate.text.comparison.phrases import word_count
from cotgate.text.cues import ANSWER_LABEL, HEDGE, NEGATION, is_commentary
from cotgate.text.decision import Decision
from cotgate.text.extraction.closing import choice_in, value_in
from cotgate.text.extraction.sentences import LONGEST_STATEMENT, Sentence, cut_out
from cotgate.text.filler import is_filler
from cotgate.text.question import Question

LABEL = re.compile(
    rf"(?:{ANSWER_LABEL}(?: to (?:the|this|your) \w+| \([^)\n]{{0,20}}\))?[*_ ]{{0,4}}"
    r"(?:(?P<verb>(?:is|would be|should be|ist|lautet|est|es|ni)\b|[是为為は은]|คือ)"
    r"[*_ ]{0,4}(?P<colon>[:：])?"
    r"|[:：=]|(?P<heading>\r?\n))"
    r"|^#### (?=[-$]{0,2}[\d,.]{1,40}[ \r]{0,4}$)|\[(?-i:[A-Z_]{4,12})\]:?(?= ?\d))"
    r"(?: ?(?:also|therefore|thus|then|clearly|somit|daher|donc)\b,?)?[*_\s]{0,8}",
    re.IGNORECASE | re.MULTILINE,
)
_BOX = re.compile(r"(?:(?:\$\$?|\\[(\[])\s{0,4})?\\boxed\{")
_BOX_CLOSER = re.compile(r"[\s.]*(?:\$\$?|\\[)\]])?[*.。]*")
_BRACKETS = re.compile(r"\[\[([^\[\]\n,]{1,30})\]\]")
_TAG = re.compile(r"<([^\W\d][\w-]{0,30})>\s*([^<]{1,1000}?)\s*</\1>")
_FENCE = re.compile(r"```\w*\s*\n?(.{1,200}?)\s*```", re.DOTALL)
_LAYOUT_TAGS = frozenset("b i u p em strong li td th span div code sub sup a".split())
_STRONG = re.compile(r"answer|antwort|答案|[:：{>\]#\n]|\[\[|\*\*", re.IGNORECASE)
_UNIT_WORDS = 2


def marked_in(sentence: Sentence, question: Question, *, closing: bool) -> Decision | None:
    """`closing` says that nothing follows it in the reply, so that a tag of any name will do."""
    return (
        _boxed(sentence, question)
        or _tagged(sentence, question, closing=closing)
        or _bracketed(sentence, question)
        or _labelled(sentence, question)
    )


def is_strong(mark: Decision) -> bool:
    """Steps say "Result:" and "the score is" too, and "Answer:" may only head the working."""
    label = LABEL.search(mark.lead)
    if label and "boxed" not in mark.lead:
        heads = re.search(r"\w", mark.lead[label.end() :]) and not mark.lead.endswith("**")
        if heads or label[0].lower().startswith("result"):
            return False
    return not mark.lead.strip() or bool(_STRONG.search(mark.lead))


def _boxed(sentence: Sentence, question: Question) -> Decision | None:
    text = sentence.text
    tail = max(0, len(text) - LONGEST_STATEMENT)
    boxes = [(box, end) for box in _BOX.finditer(text, tail) if (end := _closing(text, box.end()))]
    if not boxes:
        return None
    if len({text[box.end() : end] for box, end in boxes}) > 1:
        first = boxes[0][0].start()
        return cut_out(sentence, first, first, len(text), question)
    box, end = boxes[-1]
    closer = _BOX_CLOSER.match(text, end + 1)
    rest = text[closer.end() if closer else end + 1 :].partition("\n")[0]
    if 0 < word_count(rest) <= _UNIT_WORDS or rest.strip(" .") in ("%", "€"):
        # Its unit stands outside the box.
        found = cut_out(sentence, box.start(), box.start(), text.rindex(rest) + len(rest), question)
        return found and replace(found, lead=found.lead + box[0])
    return cut_out(sentence, box.start(), box.end(), end, question)


def _closing(text: str, start: int) -> int | None:
    """Where the brace that stands before `start` is closed."""
    depth = 1
    for brace in re.compile(r"(?<!\\)[{}]").finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return brace.start()
    return None


def _tagged(sentence: Sentence, question: Question, *, closing: bool) -> Decision | None:
    for tag in reversed(list(_TAG.finditer(sentence.text[: 8 * LONGEST_STATEMENT]))):
        known = re.search(ANSWER_LABEL, tag[1].replace("_", " "), re.IGNORECASE)
        last = closing and tag.end() == len(sentence.text)
        if known or (last and not is_commentary(tag[1]) and tag[1] not in _LAYOUT_TAGS):
            found = cut_out(sentence, tag.start(), tag.start(2), tag.end(2), question)
            if found and (known or found.is_short):
                lead = sentence.text[tag.start() : tag.start(2)]
                return replace(found, lead=lead, steps_end=sentence.start + tag.start())
    return None


def _bracketed(sentence: Sentence, question: Question) -> Decision | None:
    found = list(_BRACKETS.finditer(sentence.text))
    if len({each[1] for each in found}) != 1:
        return None
    return cut_out(sentence, found[-1].start(), *found[-1].span(1), question)


def _labelled(sentence: Sentence, question: Question) -> Decision | None:
    text = sentence.text
    labels = [label for label in LABEL.finditer(text) if _introduces(label)]
    if not labels or (text.endswith(("?", "？")) and not re.search("[:：]", labels[-1][0])):
        return None
    label = labels[-1]
    if fence := _FENCE.match(text, label.end()):
        return cut_out(sentence, label.start(), *fence.span(1), question)
    rest = text[label.end() :]
    if "\n" in label[0] and re.match(r"#+ \d|(?:[-*•]|\d+[.)]) .{30}", rest):
        return None  # What follows is a list of steps, or a section.
    block = rest.startswith(("\\[", "$$"))
    end = len(text) if block else label.end() + len(rest.partition("\n")[0])
    found = cut_out(sentence, label.start(), label.end(), end, question)
    if found and found.text.endswith(("?", "？")) and found.kind != "choice":
        return None
    if found is None or found.kind in ("choice", "maths") or block:
        return found
    if label["verb"] and NEGATION.match(found.text) and re.match(r"\w+ \S", found.text):
        return choice_in(sentence, question)
    if is_filler(found.text) and word_count(found.text) > 2:
        return None
    inner = Sentence(found.start, found.text)
    if word_count(found.text) > 1 and (value := value_in(inner, question, stated=True)):
        steps_end = max(found.steps_end, value.steps_end * (value.steps_end > found.start))
        return replace(value, lead=found.lead + value.lead, steps_end=steps_end, marked=True)
    # "The decision is hard, for many reasons" and a heading over a paragraph decide nothing.
    loose = label["heading"] or (label["verb"] and not label["colon"] and "answer" not in label[0])
    return None if found.kind == "prose" and loose else found


def _introduces(label: re.Match[str]) -> bool:
    """Not "if the answer is", nor one in brackets, nor one that merely ends a line."""
    line = label.string[max(0, label.start() - 60) : label.start()].rpartition("\n")[2]
    if label["heading"]:
        return word_count(line) <= 2 and bool(re.match(r"\s*(?:[#*]|$|(?i:final|the|my))", line))
    aside = re.search(r"\([^)]*$|(?i:confidence) $", line)
    return not (aside or HEDGE.search(re.split(r"[,;，]", line)[-1]))
