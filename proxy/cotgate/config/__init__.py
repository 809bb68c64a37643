"""The config file: its schema, and errors that point at a line."""
