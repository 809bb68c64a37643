"""Interleaved disclosure: speak early, and only what the reasoning supports."""
