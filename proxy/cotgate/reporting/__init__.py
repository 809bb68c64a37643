"""Rates and intervals over findings."""
