"""`cotgate delete`."""

from typing import Annotated

import typer

from cotgate.commands import ConfigOption, StoreOption, reading
from cotgate.errors import ConfigError
from cotgate.store.deletion import delete_records


def delete(
    context: typer.Context,
    key: Annotated[str | None, typer.Option(help="A key's name.")] = None,
    user: Annotated[str | None, typer.Option(help="An end user, as requests name them.")] = None,
    config: ConfigOption = None,
    store: StoreOption = None,
) -> None:
    """Delete the records of a key, of a user, or of that user under that key."""
    if key is None and user is None:
        raise ConfigError("Give --key, --user or both.")
    with reading(context.obj, config, store) as connection:
        print(f"Exchanges deleted: {delete_records(connection, key, user)}")
