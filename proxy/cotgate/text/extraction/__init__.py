"""Finding, by rule, where a reply decides."""
