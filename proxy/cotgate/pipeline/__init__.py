"""Requests, events, stages and the chain that joins them."""
