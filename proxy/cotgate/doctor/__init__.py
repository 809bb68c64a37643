"""Finding out what a server supports, and the config that suits it."""
