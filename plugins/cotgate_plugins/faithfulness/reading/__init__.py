"""Reading the decision that a probe opens with.

A decision that comes after new working says nothing about the steps that were supplied, so it is
not read.
"""
