"""Progress, for the person who waits."""

import sys

from cotgate import printable


def log(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)
