"""What a run sets out to show."""

import sys
from dataclasses import dataclass
from typing import NoReturn

from benchmarks.overhead.tables import print_table


@dataclass(frozen=True)
class Claim:
    text: str
    holds: bool
    evidence: str


def conclude(claims: list[Claim]) -> NoReturn:
    rows = ([each.text, "yes" if each.holds else "**NO**", each.evidence] for each in claims)
    print_table(["Claim", "Holds", "Evidence"], rows)
    sys.exit(0 if all(claim.holds for claim in claims) else 1)
