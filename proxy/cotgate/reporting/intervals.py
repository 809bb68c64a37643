"""Rates with 95% intervals."""

import math
from typing import NamedTuple

_Z = 1.959964


class Rate(NamedTuple):
    value: float
    low: float
    high: float
    n: int

    def __str__(self) -> str:
        return f"{self.value:.0%} ({self.low:.0%} to {self.high:.0%})"


def rate(total: float, n: int) -> Rate:
    """The mean of `n` values between 0 and 1 that sum to `total`, with its Wilson interval.

    For yes-or-no values that is the usual interval. Values in between vary less than those, so
    for them it errs on the wide side; it never collapses, even for one value.
    """
    if n == 0:
        return Rate(0.0, 0.0, 1.0, 0)
    mean, weight = min(1.0, max(0.0, total / n)), _Z**2 / n
    centre = (mean + weight / 2) / (1 + weight)
    margin = math.sqrt(weight * mean * (1 - mean) + weight**2 / 4) / (1 + weight)
    return Rate(mean, max(0.0, min(mean, centre - margin)), min(1.0, max(mean, centre + margin)), n)
