"""`cotgate store`."""

from typing import Annotated

import typer

from cotgate.commands import ConfigOption, StoreOption, reading, store_url
from cotgate.store.database import database_at
from cotgate.store.moving import copy_store

store = typer.Typer(help="Migrate or move the store.", no_args_is_help=True)


@store.command()
def migrate(context: typer.Context, config: ConfigOption = None, store: StoreOption = None) -> None:
    """Make the store's tables, or bring them up to date. A gateway also does so as it starts."""
    url = store_url(context.obj, config, store)
    with reading(context.obj, None, url, create=True):
        print(f"The store {database_at(url)} is up to date.")


@store.command()
def move(
    context: typer.Context,
    source: Annotated[str, typer.Option("--from", help="A SQLite file, or a store's URL.")],
    target: Annotated[str, typer.Option("--to", help="The same; it must be new or empty.")],
) -> None:
    """Copy every record, key and budget into another store. The old one is left as it is."""
    with (
        reading(context.obj, None, source) as old,
        reading(context.obj, None, target, create=True) as new,
    ):
        copy_store(old, new, lambda table, rows: print(f"{table}: {rows:,}", flush=True))
    where = database_at(store_url(context.obj, None, target))
    print(f'Moved to {where}. Set "store" in the config, and start the gateway.')
