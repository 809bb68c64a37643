"""Names from clients and servers, made safe for a database column or a span."""

_MAX_LENGTH = 256


def storable(name: str | None) -> str | None:
    """Shortened, with half-emoji and control characters escaped."""
    if name is None or (name.isprintable() and len(name) <= _MAX_LENGTH):
        return name
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name[:_MAX_LENGTH])
