"""Rendering the console's pages. Every value is escaped, and no inline script may run."""

import datetime
import functools
import json
import logging
from typing import TYPE_CHECKING, Any

from starlette.responses import HTMLResponse, Response

from cotgate.reporting.html.page import showable

if TYPE_CHECKING:
    import jinja2

log = logging.getLogger("cotgate")
HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}


def render(template: str, status: int = 200, /, **values: Any) -> Response:
    page = _environment().get_template(f"{template}.html").render(values)
    return HTMLResponse(showable(page), status, HEADERS)


def _plugin_view(source: str, **values: Any) -> str:
    """A plugin's template that fails must not take the rest of the evidence with it."""
    import markupsafe  # noqa: PLC0415

    try:
        show = _environment().get_template("show.html").module
        return markupsafe.Markup(_compiled(source).render(values, show=show))
    except Exception:
        log.exception("a plugin's view failed")
        return "This finding's view failed; see the log."


@functools.cache
def _compiled(source: str) -> "jinja2.Template":
    return _environment().from_string(source)


@functools.cache
def _environment() -> "jinja2.Environment":
    import jinja2  # noqa: PLC0415

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("cotgate.server.console"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals["plugin_view"] = _plugin_view
    environment.filters |= {
        "moment": _moment,
        "percent": _percent,
        "thousands": "{:,.0f}".format,
        "words": lambda name: str(name).replace("_", " ").capitalize(),
        "as_text": _as_text,
    }
    return environment


def _moment(timestamp: float) -> str:
    return f"{datetime.datetime.fromtimestamp(timestamp, datetime.UTC):%d %b %H:%M}".lstrip("0")


def _percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.01 or 0.99 < share < 1 else f"{share:.0%}"


def _as_text(value: object) -> str:
    return (
        value.strip() if isinstance(value, str) else json.dumps(value, indent=1, ensure_ascii=False)
    )
