"""The marks that each family of models puts around its trace, and finding them in text."""

import functools
import re
from collections.abc import Iterable
from typing import NamedTuple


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
LONGEST_TAG = 200
_AFTER_NAME = r"(?:\s{1,8}[\w:-]{1,32} ?=[^<>]{0,120}(?<!/)|\s{0,8})>"
_NAMED = re.compile(r"< ?(/?) ?([\w:]*)")
_UNFINISHED = re.compile(r"\s{1,8}(?:[\w:-]{1,32} ?(?:=[^<>]{0,120})?)?")


def spelling(mark: str) -> str:
    """A mark that was found, as the table lists it."""
    named = _NAMED.match(mark)
    bare = f"<{named[1]}{named[2]}>".lower() if named and mark.endswith(">") else ""
    return bare if bare in _ELEMENTS else mark.lower()


def is_wording(mark: str) -> bool:
    """Whether an answer could hold it as ordinary words."""
    return mark[0].isalpha()


class Marks:
    """A set of marks. The longest wins, and case counts only in those that are words."""

    def __init__(self, marks: Iterable[str]) -> None:
        ordered = sorted(set(marks), key=lambda mark: (-len(mark), mark))
        self._longest = len(ordered[0]) if ordered else 0
        self._halves = {mark[:end].lower() for mark in ordered for end in range(1, len(mark))}
        self._elements = _ELEMENTS.intersection(ordered)
        firsts = sorted({mark[0] for mark in ordered})
        self._first = re.compile("|".join(map(re.escape, firsts)) or "(?!)")
        # With a plain first character, the search skips quickly over all other text.
        self.pattern = re.compile("|".join(_starting(first, ordered) for first in firsts) or "(?!)")

    def half_at(self, text: str, position: int) -> int:
        """Where a mark may be starting at the end of `text`; else its length."""
        end = self._half_element_at(text, position) if "<" in text[-LONGEST_TAG:] else len(text)
        for found in self._first.finditer(text, max(position, len(text) - self._longest), end):
            if text[found.start() :].lower() in self._halves:
                return found.start()
        return end

    def _half_element_at(self, text: str, position: int) -> int:
        start = text.rfind("<", max(position, len(text) - LONGEST_TAG))
        if start < 0 or not (named := _NAMED.match(text, start)):
            return len(text)
        begun = f"<{named[1]}{named[2]}".lower()
        if named.end() == len(text):
            half = any(element.startswith(begun) for element in self._elements)
        else:
            half = f"{begun}>" in self._elements and bool(_UNFINISHED.fullmatch(text, named.end()))
        return start if half else len(text)


def _starting(first: str, marks: list[str]) -> str:
    rests = "|".join(_rest_of(mark) for mark in marks if mark[0] == first)
    return f"{re.escape(first)}(?{'' if is_wording(first) else 'i'}:{rests})"


def _rest_of(mark: str) -> str:
    if mark not in _ELEMENTS:
        return re.escape(mark[1:])
    return f" ?{'/ ?' * mark.startswith('</')}{re.escape(mark.strip('</>'))}{_AFTER_NAME}"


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
marks_of = functools.lru_cache(maxsize=512)(Marks)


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


def opening_for(closing: str) -> str:
    """The opening mark that goes with a closing mark; `<think>` for an unknown one.

    Use it to restore the mark that a chat template wrote, which a reply therefore lacks.
    """
    table = table_with(None)
    found = marks_of(table.lone_closes).pattern.match(closing)
    return next(iter(table.closed_by[spelling(found[0])].opens), "") if found else OPEN
