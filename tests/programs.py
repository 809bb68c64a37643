"""Programs that some tests need, and that pip can't install."""

import contextvars

import pytest

from scripts.programs import find

marked_outside = contextvars.ContextVar("marked_outside", default=True)


def require_outside(name):
    if not marked_outside.get():
        pytest.fail(f"A test that runs {name} needs the `outside` marker or fixture.")


def program(*names):
    """The path of the first of them that is installed."""
    require_outside(names[0])
    found = next(filter(None, map(find, names)), None)
    return found or pytest.fail(f"{names[0]} is not installed. See CONTRIBUTING.md.")
