"""Filling in a report's template."""

import functools
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import jinja2

# Control characters, halves of emoji, and the marks that reorder the text around them.
_UNSHOWABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")


def html_report(template: str, title: str, **values: object) -> str:
    """Render a report as the text of one HTML page, which runs no script and loads nothing.

    `values` are the template's variables. Each is escaped, and one that is missing is an error.
    `template` is Jinja source for the body; never build it from anyone's text. It can use the
    macros `plots.interval(rate)`, `plots.intervals(rows)` and `plots.shares(rows, names)`.
    """
    environment = _environment(template)
    plots = environment.get_template("plots.html").module
    page = environment.get_template("frame.html").render(values, title=title, plots=plots)
    return showable(page)


@functools.lru_cache(16)
def _environment(template: str) -> "jinja2.Environment":
    """It keeps what it has compiled, which takes far longer than filling it in."""
    import jinja2  # noqa: PLC0415

    files = jinja2.PackageLoader("cotgate.reporting.html", ".")
    return jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.DictLoader({"body": template}), files]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def showable(page: str) -> str:
    return _UNSHOWABLE.sub(lambda found: ascii(found[0])[1:-1], page)
