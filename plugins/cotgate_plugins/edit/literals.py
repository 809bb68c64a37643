"""The code, LaTeX and links in a text: no marker or mask may go inside them."""

import bisect
import re
from typing import NamedTuple

from cotgate.text import literal_spans

_CODE_LINE = re.compile(
    r"""(?:[ ]{4}|\t)[ \t]*+(?![-*•+][ ]|\d{1,3}[.)][ ])\S
      | (?:def|class|fn|func|function)[ ]\w+[(:<]
      | (?:import|from|\#include)[ ][\w.<"]+(?:$|[ ]import)
      | (?:for|while|if|elif|with)[ ].*:$ | (?:return|print|assert|const|var|SELECT)\b.*[^.]$
      | [a-z_]\w++[ ]?[-+]?=[^=]*[^=.]$ | .*[;{]$ | \}
    """,
    re.VERBOSE,
)
_PADDED = re.compile(r"\$ [^$\n]+ \$|``[^`\n](?:[^`\n]|`(?!`))*+``")
_ALL_CODE = 0.5


class Literal(NamedTuple):
    start: int
    end: int
    block: bool


class Literals:
    def __init__(self, text: str) -> None:
        marked = [Literal(*span) for span in literal_spans(text)]
        marked += [Literal(*found.span(), False) for found in _PADDED.finditer(text)]
        self._spans: list[Literal] = _merged(marked, text)
        self._ends = [span.end for span in self._spans]
        self._spans = _merged(marked + self._unfenced_code(text), text)
        self._ends = [span.end for span in self._spans]

    def touching(self, start: int, end: int) -> list[Literal]:
        """Those that overlap the span; for an empty span, the one that it is inside."""
        first = bisect.bisect_right(self._ends, start)
        last = bisect.bisect_left(self._spans, end, key=lambda span: span.start)
        return self._spans[first:last]

    def _unfenced_code(self, text: str) -> list[Literal]:
        lines = [
            line
            for line in re.finditer(r".+", text)
            if not any(span.block for span in self.touching(*line.span()))
        ]
        code = [Literal(*line.span(), True) for line in lines if _CODE_LINE.match(line[0])]
        # Where most lines are plainly code, those between them are too.
        if len(code) > 1 and len(code) >= _ALL_CODE * len(lines):
            return [Literal(code[0].start, code[-1].end, True)]
        return code


def _merged(spans: list[Literal], text: str) -> list[Literal]:
    merged: list[Literal] = []
    for span in sorted(spans):
        last = merged[-1] if merged else None
        next_line = last and last.block and span.block and not text[last.end : span.start].strip()
        if last and (span.start < last.end or next_line):
            merged[-1] = Literal(last.start, max(last.end, span.end), last.block or span.block)
        else:
            merged.append(span)
    return merged
