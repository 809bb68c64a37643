"""Benchmarks of the edit plugin."""
