"""Myers' diff of two sequences, such as the words or the steps of two texts."""

import itertools
import time
from collections.abc import Hashable, Iterator, Sequence

from diff_match_patch import diff_match_patch


def differences(
    old: Sequence[Hashable], new: Sequence[Hashable], seconds: float = 1
) -> Iterator[tuple[range, range]]:
    """Each place where two sequences differ, in order, as its indices in `old` and in `new`.

    One range is empty where items were only added or removed. After `seconds` the search stops, and
    what is left is reported in larger pieces, which still turn `old` into `new`.
    """
    codes: dict[Hashable, str] = {}
    texts = ["".join(codes.setdefault(item, chr(len(codes))) for item in s) for s in (old, new)]
    myers = diff_match_patch()
    myers.Diff_Timeout = 0  # Turns off a shortcut that ignores the deadline on repetitive text.
    old_at = new_at = 0
    found = myers.diff_main(*texts, checklines=False, deadline=time.time() + seconds)
    for differs, run in itertools.groupby(found, key=lambda piece: piece[0] != myers.DIFF_EQUAL):
        old_from, new_from = old_at, new_at
        for kind, text in run:
            old_at += len(text) * (kind != myers.DIFF_INSERT)
            new_at += len(text) * (kind != myers.DIFF_DELETE)
        if differs:
            yield range(old_from, old_at), range(new_from, new_at)
