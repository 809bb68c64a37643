"""Interleaving the things to be compared."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

Arm = TypeVar("Arm")


def interleaved(arms: Iterable[Arm], rounds: int) -> Iterator[Arm]:
    """Every other round goes backwards, so that a steady drift favours none."""
    order = list(arms)
    for number in range(rounds):
        print(f"Round {number + 1} of {rounds}", file=sys.stderr)
        yield from order[:: -1 if number % 2 else 1]
