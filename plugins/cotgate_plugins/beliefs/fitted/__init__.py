"""A small scorer, fitted on labelled conversations."""
