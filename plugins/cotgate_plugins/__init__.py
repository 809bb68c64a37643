"""The plugins that come with cotgate. They use only its public API."""
