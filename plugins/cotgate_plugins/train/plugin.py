"""Registers `cotgate train`."""

import typer

from cotgate import hookimpl
from cotgate_plugins.train.command import train


@hookimpl
def cotgate_commands(cli: typer.Typer) -> None:
    cli.command()(train)
