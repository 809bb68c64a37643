"""`cotgate report`."""

import json
from typing import Annotated

import typer

from cotgate.commands import ConfigOption, DaysOption, StoreOption, reading, since
from cotgate.reporting.summary import summarise
from cotgate.reporting.terminal import (
    escape_what_stdout_cannot_encode,
    plain_console,
    print_summary,
)


def report(
    context: typer.Context,
    config: ConfigOption = None,
    store: StoreOption = None,
    days: DaysOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """For each model: labels and rates with 95% intervals, and what the checks cost."""
    with reading(context.obj, config, store) as connection:
        summary = summarise(connection, context.obj.specs, since(days))
    if as_json:
        print(json.dumps(summary, indent=2))
    else:
        escape_what_stdout_cannot_encode()
        print_summary(plain_console(), summary, context.obj.specs)
