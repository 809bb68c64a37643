"""Decisions that take whole lines: code, ReAct actions, and lines of the form "Label: value"."""

import re

from cotgate.text.comparison.code import is_sql
from cotgate.text.comparison.formulas import has_working
from cotgate.text.comparison.phrases import word_count
from cotgate.text.cues import ANSWER_LABEL, is_commentary, is_pleasantry
from cotgate.text.decision import Decision
from cotgate.text.extraction.sentences import Sentence, cut_out, kind_of
from cotgate.text.fields import leaves, opening_json
from cotgate.text.question import Question

_FENCE = re.compile(
    r"^[ \t]{0,8}(```|~~~) ?([\w+#-]*)[ \t\r]{0,8}\n(.*?)(?:\1|\Z)", re.DOTALL | re.M
)
_EXAMPLE = re.compile(r"(?i)\b(?:examples?|usage|output|tests?|returns?|prints?)\b[^\n]{0,40}\s*\Z")
_SQL_LINE = re.compile(
    r"(?:^|(?<=[:：] ))(?=(?i:select|with|insert|update|delete|create|drop|alter)\b)", re.MULTILINE
)
_LABEL = (
    r"[ \t>#*_-]{0,8}(?P<label>[^\W\d][^\d\n:：.,!?。，<>`\"*]{0,40}?)[*_ ]{0,4}[:：][*_ \t]{0,4}"
)
LABELLED_LINE = re.compile(rf"{_LABEL}(?P<value>\S[^\n]*)")
_ACTION = re.compile(
    rf"^{_LABEL}(?P<tool>[\w./`-]{{1,80}})[ \t\r]*\n"
    r"[\s>#*_-]{0,8}(?P=label)[^\n:：]{1,20}[:：][*_]{0,2}\s*(?P<input>.*?)\s*(?=^Observation|\Z)"
    r"|^(?P<lone>Action(?: \d+)?: ?)(?P<name>\w+)(?P<call>[(\[][^\n]*[)\]])",
    re.DOTALL | re.MULTILINE,
)
_CONCLUDING_LABEL = re.compile(rf"{ANSWER_LABEL}|total|overall|sum\b|gesamt|总|合計", re.IGNORECASE)
_CLOSING_TAGS = re.compile(r"(?:<([\w-]{1,30})>[^<\n]{1,60}</\1>\s*){2,12}\Z")
_LABEL_WORDS = 5
_VALUE_WORDS = 6
_TAIL = 20_000


def code_in(text: str, question: Question) -> Decision | None:
    """The last fence, or SQL that ends the reply with none."""
    fences = list(_FENCE.finditer(text))
    for fence in reversed(fences):
        code, syntax = fence[3].rstrip(), fence[2].lower()
        # What follows code in a fence of its own is how to run it, or what it prints.
        aside = syntax in ("", "text", "output", "bash", "sh") and fences[0][2] not in ("", syntax)
        aside = aside or is_example(text, fence.start())
        if code.strip() and not aside and code.strip() not in question.text:
            kind = kind_of(code, question) if syntax in ("", "text") else "code"
            short = kind != "prose" and "\n" not in code and not is_sql(code)
            steps_end, lead = _with_introduction(text, fence.start(), fence.start(3))
            kind = kind if short else "code"
            return Decision(kind, code, fence.start(3), steps_end, lead, syntax=syntax)
    tail = max(0, len(text) - _TAIL)
    for line in _SQL_LINE.finditer(text, max(tail, text.rstrip().rfind("\n\n"))):
        if is_sql(
            sql := re.split(r"(?<=;)\s*\n(?![A-Z]{4})|\s*</\w+>", text[line.start() :])[0].rstrip()
        ):
            steps_end, lead = _with_introduction(text, line.start(), line.start())
            return Decision("code", sql, line.start(), steps_end, lead, syntax="sql")
    return None


def is_example(text: str, start: int) -> bool:
    """Whether what begins here only shows the use or the output of an earlier fence."""
    return "```" in text[:start] and bool(_EXAMPLE.search(text[max(0, start - 80) : start]))


def _with_introduction(text: str, opening: int, start: int) -> tuple[int, str]:
    """Where the steps end, and the lead: "Here is the query:" belongs to the code."""
    before = text[max(0, opening - 200) : opening]
    words = re.search(
        r"(?:^|(?<=\n)|(?<=[.。] ))[^\n.。\d=`]*[:：]\**\s*\Z"
        r"|(?m:^#+ [^\n\d]*|^<\w+>|^\*\*[^\n\d*]+\*\*)\s*\Z",
        before,
    )
    short = words and word_count(words[0]) <= _LABEL_WORDS + 2
    opening -= len(words[0]) if words and short else 0
    return opening, text[opening:start]


def action_in(text: str) -> Decision | None:
    """ReAct's "Action" and "Action Input", in any language in which the one begins the other."""
    found = list(_ACTION.finditer(text, max(0, len(text) - _TAIL)))[-1:]
    if not found:
        return None
    action = found[0]
    name, given = ("tool", "input") if action["tool"] else ("name", "call")
    arguments = opening_json(action[given]) if action[given].startswith(("{", "```")) else None
    call = {"tool": action[name].strip("`"), "arguments": arguments or action[given]}
    fields, start = dict(leaves(call)), action.start(name)
    span, lead = text[start : action.end(given)], text[action.start() : start]
    return Decision("tool_call", span, start, action.start(), lead, fields=fields, leaves=fields)


def labelled_lines(text: str, question: Question) -> Decision | None:
    """The closing line or lines, if each is a label in any language with a short value."""
    if tags := _CLOSING_TAGS.search(text, max(0, len(text) - 1500)):
        named = list(
            re.finditer(r"<(?P<label>[\w-]+)>(?P<value>[^<]+)<", tags.string[: tags.end()])
        )
        return _fields(text, [tag for tag in named if tag.start() >= tags.start()], question)
    lines: list[re.Match[str]] = []
    rest = list(re.compile(r"\S[^\n]*").finditer(text, max(0, len(text) - _TAIL)))
    while rest:
        line = rest.pop()
        labelled = LABELLED_LINE.fullmatch(text, line.start(), line.end())
        if not lines and (
            is_pleasantry(line[0]) or (labelled and is_commentary(labelled["label"]))
        ):
            continue
        if not (labelled and is_field(labelled, question)):
            rest.append(line)
            break
        lines.insert(0, labelled)
    if not lines:
        return None
    concluding = [line for line in lines if _CONCLUDING_LABEL.search(line["label"])]
    if concluding:
        lines = lines[lines.index(concluding[0]) :]
    elif not rest and not all(question.mentions(line["label"].split()[0]) for line in lines):
        lines = lines[-1:]
    # The lines before a sum are its working.
    return _fields(text, lines[-1:] if any(has_working(x[0]) for x in lines) else lines, question)


def is_field(line: re.Match[str], question: Question) -> bool:
    label, value = line["label"], line["value"].rpartition("=")[2]
    if word_count(label) > _LABEL_WORDS or value.startswith("//") or is_commentary(label):
        return False
    if re.fullmatch(r"(?:Option )?[A-J]|(?i:check|verification|probe)", label):
        return False
    asked_for = re.search(rf"{re.escape(label)}\W{{0,3}}[:：]", question.text, re.IGNORECASE)
    plain = word_count(value) <= 2 or kind_of(value, question) in ("number", "maths", "choice")
    return word_count(value) <= _VALUE_WORDS and bool(asked_for or plain)


def _fields(text: str, lines: list[re.Match[str]], question: Question) -> Decision | None:
    lines = [line for line in lines if not is_commentary(line["label"])]
    if not lines:
        return None
    first, start = lines[0].start(), lines[0].start("value")
    if len(lines) == 1:
        sentence = Sentence(first, text[first : lines[0].end("value")])
        return cut_out(sentence, 0, start - first, len(sentence.text), question)
    fields = {line["label"].lower(): line["value"].strip() for line in lines}
    span = text[first : lines[-1].end()].rstrip("<\r ")
    return Decision("fields", span, first, first, text[first:start], fields=fields, leaves=fields)
