"""The web console: pages rendered on the server, and one script for the playground."""
