"""Denying and redacting text by pattern."""
