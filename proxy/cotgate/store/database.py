"""Opening the store, and bringing it up to date."""

import os
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from alembic import command
from alembic.config import Config as AlembicConfig
from alembic.util import CommandError

from cotgate.errors import ConfigError, SetupError
from cotgate.text.jsontext import dumps, loads

_SQLITE = "sqlite:///"


def store_path(url: str) -> Path:
    path = url.removeprefix(_SQLITE)
    if path == url or path in ("", ":memory:"):
        raise ConfigError('"store" must name a SQLite file, as in sqlite:///cotgate.db.')
    try:
        return Path(path).expanduser()
    except RuntimeError:
        raise ConfigError('"store" names the home folder of an unknown user.') from None


def open_store(url: str, *, create: bool = True) -> sa.Engine:
    """Raises SetupError, naming the cause, if the store can't be used."""
    path = store_path(url)
    if not create and not path.exists():
        raise SetupError(f"There is no store at {path}. Give --store or --config.")
    try:
        # SQLite gives its journal files the mode of the database, so this covers them too.
        os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
        engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path)),
            json_serializer=lambda value: dumps(value).decode(),
            json_deserializer=loads,
            hide_parameters=True,
        )
        sa.event.listen(engine, "connect", _tune)
        _migrate(engine)
    except OSError as error:
        raise SetupError(f"Cannot write the store {path}: {error.strerror}.") from None
    except sa.exc.DBAPIError as error:
        raise SetupError(f"Cannot use the store {path}: {error.orig}.") from None
    except CommandError:
        raise SetupError(f"The store {path} was written by a newer cotgate. Upgrade.") from None
    return engine


def _tune(connection: Any, _record: object) -> None:
    for pragma in ("journal_mode=WAL", "synchronous=NORMAL", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")


def _migrate(engine: sa.Engine) -> None:
    config = AlembicConfig()
    config.set_main_option("script_location", "cotgate.store:migrations")
    with engine.begin() as connection:
        # Takes the write lock, so that processes starting together migrate one at a time, and
        # makes the schema change atomic, which the driver would not.
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
