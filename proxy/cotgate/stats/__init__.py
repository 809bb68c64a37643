"""Rates and means with their intervals."""

from cotgate.stats.intervals import Rate, clustered_mean, fisher_test, rate

__all__ = [
    "Rate",
    "clustered_mean",
    "fisher_test",
    "rate",
]
