"""A store in PostgreSQL, which any number of replicas share."""

from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.conninfo import conninfo_to_dict

from cotgate.errors import ConfigError, SetupError
from cotgate.store import worker_queue

_MIGRATION_LOCK = int.from_bytes(b"cotgate")
# A server that vanishes without a word must not hold a thread for the system's 15 minutes.
_DEFAULTS = {
    "application_name": "cotgate",
    "client_encoding": "UTF8",
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}


class PostgresDatabase:
    """`parameters` are libpq's, and the URL may set any of them."""

    def __init__(self, url: str) -> None:
        try:
            self.parameters: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url)
        except (psycopg.Error, UnicodeError):
            # libpq's message would quote the password.
            hint = "Check its parameters, and percent-encode any of %@/? in the password."
            raise ConfigError(f'"store" is not a valid PostgreSQL URL. {hint}') from None
        where = "".join(str(self.parameters.get(name, "")) for name in ("host", "port", "dbname"))
        if "@" in where:
            raise ConfigError('The password in "store" must have @ written as %40, and / as %2F.')

    def __str__(self) -> str:
        host, port, name = (self.parameters.get(part, "") for part in ("host", "port", "dbname"))
        return f"postgresql://{host}{f':{port}' if port else ''}/{name}"

    def connect(self, *, create: bool, **options: Any) -> sa.Engine:
        engine = sa.create_engine(
            "postgresql+psycopg://",
            connect_args=self.parameters,
            pool_pre_ping=True,
            pool_timeout=5,
            **options,
        )
        sa.event.listen(engine, "connect", _adapt)
        return engine

    def lock_for_migration(self, connection: sa.Connection) -> None:
        if (encoding := connection.scalar(sa.text("SHOW server_encoding"))) != "UTF8":
            raise SetupError(f"The store {self} is encoded as {encoding}, and must be UTF8.")
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))

    def prepare_queue(self, connection: sa.Connection) -> None:
        if worker_queue.changes_due(connection):
            self.lock_for_migration(connection)
            worker_queue.migrate(connection)


class _WholeNumbers(Loader):
    """A sum of big integers is a `numeric`, which would come back as a Decimal."""

    def load(self, data: Buffer) -> int | float:
        text = bytes(data)
        return float(text) if b"." in text else int(text)


def _adapt(connection: psycopg.Connection[Any], _record: object) -> None:
    connection.adapters.register_loader("numeric", _WholeNumbers)
