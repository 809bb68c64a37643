"""Searching a long text in stretches, since one call of `re` keeps all other threads waiting."""

import functools
import re
from collections.abc import Callable, Iterator

_STRETCH = 4096


def matches_in(pattern: re.Pattern[str], text: str, position: int = 0) -> Iterator[re.Match[str]]:
    """As `finditer`, except that no match starts where an empty one did."""
    if len(text) <= 4 * _STRETCH:
        yield from pattern.finditer(text, position)
        return
    up_to_a_match = _up_to_a_match(pattern)
    while position <= len(text):
        skipped = up_to_a_match.match(text, position)
        if skipped and (match := pattern.match(text, skipped.end())):
            yield match
            position = max(match.end(), match.start() + 1)
        else:
            position += _STRETCH


def replaced(pattern: re.Pattern[str], by: Callable[[re.Match[str]], str], text: str) -> str:
    """As `sub`."""
    pieces, position = list[str](), 0
    for match in matches_in(pattern, text):
        pieces += text[position : match.start()], by(match)
        position = match.end()
    return "".join([*pieces, text[position:]])


@functools.cache
def _up_to_a_match(pattern: re.Pattern[str]) -> re.Pattern[str]:
    """Only where a match may start is limited, so that it can still reach past its stretch."""
    end_of_comment = "\n" if pattern.flags & re.VERBOSE else ""
    source = f"(?s:.){{0,{_STRETCH}}}?(?={pattern.pattern}{end_of_comment})"
    return re.compile(source, pattern.flags)
