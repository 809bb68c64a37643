"""Counterfactual probes: the smallest change that flips a decision."""
