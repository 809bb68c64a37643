"""Programs that some tests need, and that pip can't install."""

import contextvars

import pytest

from scripts.programs import find

marked_outside = contextvars.ContextVar("marked_outside", default=True)


def program(*names):
    """The path of the first of them that is installed."""
    if not marked_outside.get():
        pytest.fail(f"A test that runs {names[0]} needs the `outside` marker or fixture.")
    found = next(filter(None, map(find, names)), None)
    return found or pytest.fail(f"{names[0]} is not installed. See docs/architecture.md.")
