"""Posteriors for models that state none."""
