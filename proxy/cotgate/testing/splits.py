"""The ways that text or bytes can arrive in pieces."""

import random
from collections.abc import Iterator
from typing import AnyStr


def every_split(whole: AnyStr) -> Iterator[list[AnyStr]]:
    """Lists of pieces that join to `whole`: uncut, cut once at each point, and cut everywhere."""
    yield [whole]
    for point in range(1, len(whole)):
        yield [whole[:point], whole[point:]]
    yield [whole[point : point + 1] for point in range(len(whole))]


def random_split(whole: AnyStr, seed: int, longest: int = 12) -> list[AnyStr]:
    """`whole` in pieces of 1 to `longest` characters or bytes, the same for the same `seed`."""
    generator = random.Random(seed)
    pieces, start = [], 0
    while start < len(whole):
        end = start + generator.randint(1, longest)
        pieces.append(whole[start:end])
        start = end
    return pieces
