"""The wire formats of clients and upstreams, with no I/O."""
