"""Wires the parts into a running gateway."""
