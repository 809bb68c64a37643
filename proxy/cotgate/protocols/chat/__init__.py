"""The chat completions protocol."""
