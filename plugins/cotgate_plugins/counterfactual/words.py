"""Edits as changed spans of words."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

_TOKEN = re.compile(r"\s*(?:[\u3040-\u9fff]|[^\W\u3040-\u9fff]+(?:['’-][^\W\u3040-\u9fff]+)*|\S)")
_NOT_IN_A_WORD = r"[^\W\u3040-\u9fff]"


def tokens(text: str) -> list[str]:
    """Words and marks, each with the white space before it."""
    return _TOKEN.findall(text.rstrip())


class Span(NamedTuple):
    """The original's tokens from `start` to `end`, and what takes their place."""

    start: int
    end: int
    old: str
    new: str


def spans(original: str, edited: str) -> list[Span]:
    """Words replaced one for one get a span each, so that each can be undone alone."""
    before, after = tokens(original), tokens(edited)
    runs: list[list[int]] = []
    for code in Levenshtein.opcodes(_bare(before), _bare(after)):
        if code.tag != "equal" and runs and runs[-1][1::2] == [code.src_start, code.dest_start]:
            runs[-1][1::2] = code.src_end, code.dest_end
        elif code.tag != "equal":
            runs.append([code.src_start, code.src_end, code.dest_start, code.dest_end])
    found = []
    for start, end, begin, stop in runs:
        if end - start == stop - begin:
            pairs = zip(range(start, end), after[begin:stop], strict=True)
            found += [Span(place, place + 1, before[place], new) for place, new in pairs]
        else:
            found.append(Span(start, end, "".join(before[start:end]), "".join(after[begin:stop])))
    return found


def applied(original: str, changes: Iterable[Span]) -> str:
    """All else keeps its own white space."""
    pieces = [text for kind, text in diff(original, changes) if kind != "old"]
    lead = original[: len(original) - len(original.lstrip())]
    return lead + "".join(pieces).strip() + original[len(original.rstrip()) :]


def diff(original: str, changes: Iterable[Span]) -> list[tuple[str, str]]:
    """Runs of `same`, `old` and `new` text."""
    before, runs, position = tokens(original), [], 0
    for change in changes:
        # The first word has no space before it, and needs one after an insertion.
        joins = change.end == 0 and _is_spaced(change.new[-1:] + original[:1])
        runs += [("same", "".join(before[position : change.start])), ("old", change.old)]
        runs.append(("new", change.new + " " * joins))
        position = change.end
    return [run for run in [*runs, ("same", "".join(before[position:]))] if run[1]]


def distance(original: str, edited: str) -> tuple[int, float]:
    """Word edits, and their share of the original's words. Marks count as words."""
    before = _bare(tokens(original))
    count = Levenshtein.distance(before, _bare(tokens(edited)))
    return count, count / max(len(before), 1)


def replaced(text: str, replacements: Mapping[str, str], *, keep_case: bool = False) -> str:
    """All at once, in whole words and any letter case."""
    olds = sorted(replacements, key=len, reverse=True)
    pattern = "|".join("(" + r"\s+".join(map(re.escape, old.split())) + ")" for old in olds)

    def new(match: re.Match[str]) -> str:
        words = replacements[olds[(match.lastindex or 1) - 1]]
        return words[:1].upper() + words[1:] if keep_case and match[0][:1].isupper() else words

    edge = rf"(?:(?<!{_NOT_IN_A_WORD})|(?!{_NOT_IN_A_WORD}))"
    return re.sub(rf"{edge}(?:{pattern}){edge}", new, text, flags=re.IGNORECASE)


def _bare(found: list[str]) -> list[str]:
    return [token.lstrip() for token in found]


def _is_spaced(junction: str) -> bool:
    return not re.search(r"[\s\u3040-\u9fff]", junction)
