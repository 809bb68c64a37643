"""From the config to a chain of stages."""
