"""The HTTP server: routes, admission and the console."""
