"""Percentile bootstrap intervals."""

import random
import statistics
from collections.abc import Callable, Sequence
from typing import TypeVar

_RESAMPLES = 10_000
Item = TypeVar("Item")


def bounds(
    items: Sequence[Item], statistic: Callable[[Sequence[Item]], float]
) -> tuple[float, float, float]:
    """The statistic and its 95% interval. Items are drawn whole, so one may be a cluster."""
    generator = random.Random(0)
    drawn = [statistic(generator.choices(items, k=len(items))) for _ in range(_RESAMPLES)]
    low, *_, high = statistics.quantiles(drawn, n=40)
    return statistic(items), low, high


def interval(items: Sequence[Item], statistic: Callable[[Sequence[Item]], float], unit: str) -> str:
    """A difference, in hundredths."""
    value, low, high = (100 * bound for bound in bounds(items, statistic))
    return f"{value:+.0f}{unit} ({low:+.0f} to {high:+.0f})"
