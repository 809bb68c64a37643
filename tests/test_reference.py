"""The public API is small, documented, and all on one page."""

import re
from collections import Counter

import pytest

import cotgate
from scripts import reference


@pytest.fixture(scope="module")
def modules():
    return reference.public_modules()


def test_the_root_is_small_and_no_name_has_two_homes(modules):
    assert len(cotgate.__all__) <= 50
    homes = Counter(name for module in modules for name, _ in reference.public_names(module))
    assert [name for name, count in homes.items() if count > 1] == []


def test_every_public_name_has_a_docstring(modules):
    names = (pair for module in modules for pair in reference.public_names(module))
    assert [name for name, found in names if not found.docstring] == []


def test_every_public_method_has_a_docstring():
    assert re.findall(r"(?m)^- `[^`]*`$", reference.PAGE.read_text()) == []


def test_the_page_is_up_to_date(modules):
    up_to_date = reference.PAGE.read_text() == reference.page(modules)
    assert up_to_date, "run `python -m scripts.reference`"
