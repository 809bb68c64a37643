"""Keys that are kept as digests, and what every key has spent."""

import hashlib
import secrets
import time

import sqlalchemy as sa

from cotgate.access.accounts import Amount, Spent
from cotgate.access.authentication import StoredKey
from cotgate.access.meter import current_periods
from cotgate.config.schema import KeyRules
from cotgate.store.schema import keys, spending


def read_keys(connection: sa.Connection) -> list[StoredKey]:
    return [
        StoredKey(KeyRules.model_validate(row.rules), row.digest, row.created, row.revoked)
        for row in connection.execute(keys.select().order_by(keys.c.name))
    ]


def key_counts(connection: sa.Connection) -> tuple[int, int]:
    """Keys are only ever made and revoked, so these two show any change."""
    made, revoked = connection.execute(
        sa.select(sa.func.count(), sa.func.count(keys.c.revoked))
    ).one()
    return made, revoked


def create_key(connection: sa.Connection, rules: KeyRules) -> str:
    """Returns the secret. It is random and long, so a fast digest protects it."""
    secret = f"cg-{secrets.token_hex(24)}"
    digest = hashlib.sha256(secret.encode()).hexdigest()
    given = rules.model_dump(mode="json", exclude_defaults=True)
    connection.execute(
        keys.insert().values(name=rules.name, digest=digest, rules=given, created=time.time())
    )
    return secret


def revoke_key(connection: sa.Connection, name: str) -> None:
    active = keys.update().where(keys.c.name == name, keys.c.revoked.is_(None))
    connection.execute(active.values(revoked=time.time()))


def read_spending(connection: sa.Connection) -> dict[str, Spent]:
    """By key, for today, this month and all time."""
    found: dict[str, Spent] = {}
    for period in current_periods().values():
        sums = sa.select(
            spending.c.key, sa.func.sum(spending.c.tokens), sa.func.sum(spending.c.money)
        )
        within = sums.where(spending.c.day.startswith(period)).group_by(spending.c.key)
        for key, tokens, money in connection.execute(within):
            found.setdefault(key, {})[period] = Amount(int(tokens), money)
    return found
