"""`cotgate report`."""

import json
import time
from pathlib import Path
from typing import Annotated

import sqlalchemy as sa
import typer

from cotgate.config.schema import Config
from cotgate.config.setup import Setup
from cotgate.errors import SetupError
from cotgate.reporting.summary import summarise
from cotgate.reporting.terminal import (
    escape_what_stdout_cannot_encode,
    plain_console,
    print_summary,
)
from cotgate.store.database import open_store


def report(
    context: typer.Context,
    config: Annotated[Path | None, typer.Option(help="Read the store this config names.")] = None,
    store: Annotated[str | None, typer.Option(help="A SQLite file, or its URL.")] = None,
    days: Annotated[float | None, typer.Option(min=0, help="Only the last DAYS days.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """For each model: labels and rates with 95% intervals, and what the checks cost."""
    if store is None:
        default = Config.model_fields["store"].default
        store = Setup.load(context.obj, config).config.store if config else default
    engine = open_store(store if "://" in store else f"sqlite:///{store}", create=False)
    since = 0 if days is None else max(0, time.time() - days * 86400)
    try:
        with engine.connect() as connection:
            summary = summarise(connection, context.obj.checks, since)
    except sa.exc.DBAPIError as error:
        raise SetupError(f"Cannot read the store: {error.orig}.") from None
    if as_json:
        print(json.dumps(summary, indent=2))
    else:
        escape_what_stdout_cannot_encode()
        print_summary(plain_console(), summary, context.obj.checks)
