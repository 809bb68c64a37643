"""The secrets that open the gateway must be known to their holders alone."""

import re
from collections.abc import Iterator

from pydantic import SecretStr

from cotgate.config.schema import Config
from cotgate.config.source import Location, Source
from cotgate.errors import ConfigError

# As examples write them, once case and punctuation are gone.
_PLACEHOLDER = re.compile(
    r".*(?:change|replace)me.*|changeit|changethis|placeholder|password|unset|todo|sk1234"
    r"|(?:sk)?your(?:api|admin|secret)?key(?:here)?"
)
# A form that a shell would fill in and the config does not, such as $NAME or ${NAME:?}.
_UNFILLED = re.compile(r"\$\{.*\}|\$[A-Z_][A-Z0-9_]*")
_ADVICE = "Use a random one, such as from `openssl rand -hex 20`."


def require_private(config: Config, source: Source) -> None:
    """No message repeats a secret."""
    seen: set[str] = set()
    for title, at, given in _secrets(config):
        secret = given.get_secret_value()
        if variable := source.defaulted.get(tuple(at)):
            problem = f"the environment variable {variable} is not set"
            raise source.error(at, f"{title}: {problem}, and a secret can't have a default.")
        if _UNFILLED.fullmatch(secret):
            raise source.error(at, f"{title} is a variable's name. Write it as ${{NAME}}.")
        if _PLACEHOLDER.fullmatch(re.sub(r"[\W_]", "", secret.lower())):
            raise source.error(at, f"{title} is a placeholder that anyone could guess. {_ADVICE}")
        if secret in seen:
            raise source.error(at, f"{title} repeats another's secret.")
        seen.add(secret)


def _secrets(config: Config) -> Iterator[tuple[str, Location, SecretStr]]:
    for name in ("admin_key", "metrics_key"):
        if secret := getattr(config, name):
            yield f'"{name}"', [name], secret
    for position, key in enumerate(config.keys):
        yield f'key "{key.name}"', ["keys", position, "key"], key.key


def checked_key(api_key: str | None) -> str | None:
    key = (api_key or "").strip()
    if not (key.isascii() and key.isprintable()):
        raise ConfigError("The API key must be printable ASCII.")
    return key or None
