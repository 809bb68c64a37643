"""Auditable beliefs: a stated posterior, and whether the action follows from it."""
