"""Flip rate and edit size with a real generator."""
