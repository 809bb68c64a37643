"""Programs that some tests need, and that pip can't install."""

import os

import pytest

from scripts.programs import find


def program(*names):
    """Without it the test is skipped, but never in CI, which installs them all."""
    found = next(filter(None, map(find, names)), None)
    if not found:
        stop = pytest.fail if os.environ.get("COTGATE_ALL_TESTS") else pytest.skip
        stop(f"{names[0]} is not installed")
    return found
