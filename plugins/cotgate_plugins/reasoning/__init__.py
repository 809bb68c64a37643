"""Showing, hiding or converting a reply's reasoning."""
