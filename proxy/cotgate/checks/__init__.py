"""Checks: their contract, their side calls, and when they run."""
