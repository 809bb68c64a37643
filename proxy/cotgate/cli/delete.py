"""`cotgate delete`."""

from typing import Annotated

import typer

from cotgate.commands import ConfigOption, StoreOption, reading
from cotgate.errors import ConfigError, SetupError
from cotgate.store.deletion import delete_records, owner_named
from cotgate.store.secure_erase import NotErased, erasure_caveat


def delete(
    context: typer.Context,
    key: Annotated[str | None, typer.Option(help="A key's name.")] = None,
    user: Annotated[str | None, typer.Option(help="An end user, as requests name them.")] = None,
    any_size: Annotated[
        bool, typer.Option("--any-size", help="Rewrite PostgreSQL's tables even if over 1 GiB.")
    ] = False,
    config: ConfigOption = None,
    store: StoreOption = None,
) -> None:
    """Delete the records of a key, of a user, or of that user under that key."""
    if key is None and user is None:
        raise ConfigError("Give --key, --user or both.")
    with reading(context.obj, config, store) as connection:
        try:
            deleted = delete_records(connection, owner_named(key, user), any_size=any_size)
        except NotErased as error:
            raise SetupError(str(error)) from None
        print(f"Exchanges deleted: {deleted}")
        if rest := erasure_caveat(connection):
            print(rest)
