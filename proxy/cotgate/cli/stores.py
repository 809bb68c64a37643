"""The options by which a command finds the store, and reading it."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import sqlalchemy as sa
import typer

from cotgate.config.schema import Config
from cotgate.config.setup import Setup
from cotgate.errors import SetupError
from cotgate.pipeline.registry import Registry
from cotgate.store.database import open_store

ConfigOption = Annotated[Path | None, typer.Option(help="Read the store this config names.")]
StoreOption = Annotated[str | None, typer.Option(help="A SQLite file, or its URL.")]
DaysOption = Annotated[float | None, typer.Option(min=0, help="Only the last DAYS days.")]


@contextlib.contextmanager
def reading(registry: Registry, config: Path | None, store: str | None) -> Iterator[sa.Connection]:
    if store is None:
        default = Config.model_fields["store"].default
        store = Setup.load(registry, config).config.store if config else default
    engine = open_store(store if "://" in store else f"sqlite:///{store}", create=False)
    try:
        with engine.connect() as connection:
            yield connection
    except sa.exc.DBAPIError as error:
        raise SetupError(f"Cannot read the store: {error.orig}.") from None
    finally:
        engine.dispose()


def since(days: float | None) -> float:
    return 0 if days is None else max(0, time.time() - days * 86400)
