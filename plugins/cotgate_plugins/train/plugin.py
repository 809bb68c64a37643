"""Registers `cotgate train`."""
