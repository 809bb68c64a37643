"""The marks that each family of models puts around its trace, and finding them in text."""

import functools
import re
from typing import NamedTuple

from cotgate.text.marks import Marks, cut_short


class Family(NamedTuple):
    """The marks that one family of models puts around its trace, such as `<think>`.

    `opens` and `closes` list every spelling, the usual pair first. `wraps` stand around the answer
    that follows a trace. A `common` tag is also one that prompts and documents use, so alone it
    proves little. An `element` is a pair of XML tags, which may be written with spaces or
    attributes.
    """

    opens: tuple[str, ...]
    closes: tuple[str, ...]
    wraps: tuple[str, ...] = ()
    common: bool = False
    element: bool = False


def _tag(name: str, *, common: bool = False) -> Family:
    return Family((f"<{name}>",), (f"</{name}>",), common=common, element=True)


_TURN = "<|start|>assistant"
_PRIVATE = ("<|channel|>analysis<|message|>", "<|channel|>analysis", "<|channel|>commentary")
_FINAL = tuple(
    f"{turn}<|channel|>final{kind}<|message|>"
    for turn in ("", _TURN)
    for kind in ("", "<|constrain|>json", " <|constrain|>json", " <|constrain|>JSON", " json")
)

# <analysis> and <reason> are left out: apps ask for those as parts of the answer, and read them.
FAMILIES = {
    "think": _tag("think"),
    "thinking": _tag("thinking", common=True),
    "thought": _tag("thought", common=True),
    "reasoning": _tag("reasoning", common=True),
    "scratchpad": _tag("scratchpad", common=True),
    "hermes": _tag("scratch_pad", common=True),
    "hermes_agent": _tag("reasoning_scratchpad"),
    "hunyuan": _tag("think:opensource"),
    "seed": _tag("seed:think"),
    "minimax": _tag("mm:think"),
    "longcat": _tag("longcat_think"),
    "mistral": Family(("[THINK]",), ("[/THINK]",)),
    "kimi": Family(("◁think▷",), ("◁/think▷",)),
    "kimi_k3": Family(
        ("<|open|>think<|sep|>",),
        ("<|close|>think<|sep|>",),
        ("<|open|>response<|sep|>", "<|close|>response<|sep|>", "<|close|>message<|sep|>"),
    ),
    "gemma": Family(("<|channel>thought",), ("<channel|>",)),
    "medgemma": Family(("<unused94>thought", "<unused94>"), ("<unused95>",)),
    "apertus": Family(("<|inner_prefix|>",), ("<|inner_suffix|>",)),
    "cohere": Family(
        ("<|START_THINKING|>",), ("<|END_THINKING|>",), ("<|START_RESPONSE|>", "<|END_RESPONSE|>")
    ),
    "open_thoughts": Family(
        ("<|begin_of_thought|>",),
        ("<|end_of_thought|>",),
        ("<|begin_of_solution|>", "<|end_of_solution|>"),
    ),
    "harmony": Family(
        (*_PRIVATE, *(_TURN + channel for channel in _PRIVATE)),
        (f"<|end|>{_TURN}{_FINAL[0]}", f"<|end|>{_TURN}", "<|end|>", *_FINAL),
        (*_FINAL, "<|return|>", "<|end|>"),
    ),
    # What is left of harmony when a server drops the special tokens.
    "harmony_words": Family((), ("assistantfinal",)),
    "granite": Family(
        ("Here is my thought process:", "Here's my thought process:"),
        ("Here is my response:", "Here's my response:"),
    ),
    "apriel": Family(
        ("Here are my reasoning steps:",), ("[BEGIN FINAL RESPONSE]",), ("[END FINAL RESPONSE]",)
    ),
}
OPEN, CLOSE = FAMILIES["think"].opens[0], FAMILIES["think"].closes[0]
# Models with no trace write these too, so they close only a trace that was seen to open.
NEVER_ALONE = frozenset(("<|end|>", *FAMILIES["granite"].closes))
# What may stand before the trace of a model that puts its whole reply in a code block.
LEADING_FENCE = re.compile(r"`{3,8}[\w-]{0,16}\s{0,8}")

_ELEMENTS = frozenset(m for f in FAMILIES.values() if f.element for m in f.opens + f.closes)
# Every part is bounded, since text waits for as long as it may be the start of a tag.
_AFTER_NAME = r"(?:\s{1,8}[\w:-]{1,32} ?=[^<>]{0,120}(?<!/)|\s{0,8})>"
_NAMED = re.compile(r"< ?(/?) ?([\w:]*)")
_UNFINISHED = r"(?:\s{1,8}(?:[\w:-]{1,32} ?(?:=[^<>]{0,120})?)?)?"


def spelling(mark: str) -> str:
    """A mark that was found, as the table lists it."""
    named = _NAMED.match(mark)
    bare = f"<{named[1]}{named[2]}>".lower() if named and mark.endswith(">") else ""
    return bare if bare in _ELEMENTS else mark.lower()


def is_wording(mark: str) -> bool:
    """Whether an answer could hold it as ordinary words."""
    return mark[0].isalpha()


@functools.lru_cache(maxsize=512)
def marks_of(marks: tuple[str, ...]) -> Marks:
    """The longest wins, and case counts only in those that are words."""
    ordered = sorted(set(marks), key=lambda mark: (-len(mark), mark))
    # With a plain first character, the search skips quickly over all other text.
    whole = "|".join(_starting(first, ordered) for first in sorted({mark[0] for mark in marks}))
    begun = "|".join(f"{re.escape(mark[0])}(?i:{_half_of(mark)})" for mark in ordered if mark[1:])
    return Marks(whole or "(?!)", begun or "(?!)")


def _starting(first: str, marks: list[str]) -> str:
    rests = "|".join(_rest_of(mark) for mark in marks if mark[0] == first)
    return f"{re.escape(first)}(?{'' if is_wording(first) else 'i'}:{rests})"


def _rest_of(mark: str) -> str:
    if mark not in _ELEMENTS:
        return re.escape(mark[1:])
    return f" ?{'/ ?' * mark.startswith('</')}{re.escape(mark.strip('</>'))}{_AFTER_NAME}"


def _half_of(mark: str) -> str:
    if mark not in _ELEMENTS:
        return cut_short(mark[1:-1])
    slash = r"(?:/| ?\Z)" * mark.startswith("</")
    return f" ?{slash} ?{cut_short(mark.strip('</>'))}{_UNFINISHED}"


class Table:
    """The families, with any that a policy adds, arranged for a scanner."""

    def __init__(self, own: Family | None) -> None:
        self.families = [*FAMILIES.values(), *filter(None, [own])]
        self.opened_by = {mark.lower(): each for each in self.families for mark in each.opens}
        self.closed_by = {mark.lower(): each for each in self.families for mark in each.closes}
        self.opens = tuple(mark for each in self.families for mark in each.opens)
        self.opening_tags = tuple(mark for mark in self.opens if not is_wording(mark))
        self.lone_closes = tuple(
            mark for each in self.families for mark in each.closes if mark not in NEVER_ALONE
        )
        self.plain_closes = tuple(
            mark
            for mark in self.lone_closes
            if not (is_wording(mark) or self.closed_by[mark.lower()].common)
        )


table_with = functools.lru_cache(maxsize=64)(Table)


def has_opening_tag(text: str) -> bool:
    return marks_of(table_with(None).opening_tags).pattern.search(text) is not None


def has_closing_mark(text: str, own: Family | None = None) -> bool:
    return marks_of(table_with(own).lone_closes).pattern.search(text) is not None


def starts_with_trace(text: str) -> bool:
    """Whether the text begins with a trace's opening mark, perhaps inside a code fence."""
    table, text = table_with(None), text.lstrip()
    if fence := LEADING_FENCE.match(text):
        return marks_of(table.opening_tags).pattern.match(text, fence.end()) is not None
    return marks_of(table.opens).pattern.match(text) is not None


def leaves_trace_open(text: str) -> bool:
    """Whether a model that goes on from `text` is thinking."""
    table = table_with(None)
    marks = marks_of(table.opening_tags + table.lone_closes).pattern.findall(text)
    begun = text.lstrip()
    half = len(begun) > 1 and marks_of(table.opening_tags).half_at(begun, 0) == 0
    return half or (bool(marks) and spelling(marks[-1]) in table.opened_by)


def family_closed_by(closing: str) -> Family | None:
    """The family whose usual closing mark is in this text."""
    return next((each for each in FAMILIES.values() if each.closes[0] in closing), None)


def opening_for(closing: str) -> str:
    """The opening mark that goes with a closing mark; `<think>` for an unknown one.

    Use it to restore the mark that a chat template wrote, which a reply therefore lacks.
    """
    table = table_with(None)
    found = marks_of(table.lone_closes).pattern.match(closing)
    return next(iter(table.closed_by[spelling(found[0])].opens), "") if found else OPEN
