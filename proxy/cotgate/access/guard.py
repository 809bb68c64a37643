"""Who is calling, and what they may do."""

import hashlib
import hmac
import ipaddress
import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from cotgate.config.schema import Config, KeyRules, Secret
from cotgate.errors import ConfigError, GatewayError
from cotgate.store.keys import StoredKey

log = logging.getLogger("cotgate")
SESSION_SECONDS = 12 * 3600


@dataclass(frozen=True, slots=True)
class Caller:
    """With `own_credential`, the caller's key is one of ours and must not go upstream."""

    key: KeyRules | None = None
    reads_all: bool = False
    own_credential: bool = False

    @property
    def name(self) -> str | None:
        return self.key.name if self.key else None

    def may_use(self, model: str) -> bool:
        return self.key is None or self.key.models is None or model in self.key.models

    def require_model(self, model: str) -> None:
        if not self.may_use(model):
            message = f'The key "{self.name}" may not use the model "{model}".'
            raise GatewayError(403, "model_not_allowed", message)

    def record_owner(self) -> str | None:
        """The key whose records this caller may read; None for everyone's."""
        if not self.reads_all and self.key is None:
            raise _needs_admin(401)
        return self.name

    def require_admin(self) -> None:
        if not self.reads_all:
            raise _needs_admin(403 if self.key else 401)


class Guard:
    def __init__(self, config: Config, host: str, stored: Sequence[StoredKey] = ()) -> None:
        # A revoked key counts, so that revoking the last one does not open the gateway.
        local, keyed = is_loopback(host), bool(config.keys or stored)
        # litellm also finds credentials in the environment.
        spender = next((n for n, up in config.upstreams.items() if up.api_key or up.litellm), None)
        if spender and not (local or keyed or config.allow_anonymous):
            raise ConfigError(
                f'On {host}, anyone could spend the api_key of the upstream "{spender}". '
                "Add `keys`, or set `allow_anonymous: true`."
            )
        self._callers = {_digest(key.key): Caller(key, own_credential=True) for key in config.keys}
        names = {key.name for key in config.keys}
        for key in (key for key in stored if key.revoked is None):
            if key.rules.name in names:
                log.error(
                    'the stored key "%s" is ignored: the config has that name', key.rules.name
                )
            else:
                self._callers[bytes.fromhex(key.digest)] = Caller(key.rules, own_credential=True)
        if config.admin_key:
            self._callers[_digest(config.admin_key)] = Caller(reads_all=True, own_credential=True)
        self._anonymous = None if keyed else Caller(reads_all=local and not config.admin_key)
        self._checks_browser = local and not keyed
        self._hosts = {host.lower() for host in config.allowed_hosts}
        self._origins = {origin.rstrip("/").encode() for origin in config.allowed_origins}
        self._last_good_host = b""

    def identify(self, headers: Mapping[bytes, bytes]) -> Caller:
        if self._checks_browser:
            self._refuse_foreign_pages(headers)
        if self._callers:
            bearer = headers.get(b"authorization", b"").partition(b" ")[2]
            for secret in (bearer, headers.get(b"x-api-key", b"")):
                if caller := self._callers.get(hashlib.sha256(secret.strip()).digest()):
                    return _unless_expired(caller)
        if self._anonymous is None:
            raise GatewayError(401, "invalid_api_key", "The API key is missing or wrong.")
        return self._anonymous

    def open_session(self, secret: str) -> str:
        """A token for a browser, signed with the key's digest so that it ends with the key."""
        digest = hashlib.sha256(secret.strip().encode(errors="replace")).digest()
        if digest not in self._callers:
            raise GatewayError(401, "invalid_api_key", "That is not a key of this gateway.")
        _unless_expired(self._callers[digest])
        return _session(digest, str(int(time.time()) + SESSION_SECONDS))

    def identify_session(self, token: str, headers: Mapping[bytes, bytes]) -> Caller:
        until = token.partition(".")[0]
        if until.isascii() and until.isdigit() and len(until) < 12 and int(until) > time.time():
            for digest, caller in self._callers.items():
                if hmac.compare_digest(
                    _session(digest, until).encode(), token.encode(errors="replace")
                ):
                    return _unless_expired(caller)
        return self.identify(headers)

    def _refuse_foreign_pages(self, headers: Mapping[bytes, bytes]) -> None:
        """Any web page can reach loopback: directly, or by pointing its own name at 127.0.0.1."""
        host = headers.get(b"host", b"")
        if host != self._last_good_host:
            name = _host_name(b"//" + host)
            if not is_loopback(name) and name not in self._hosts:
                message = f'The Host "{name}" is not this machine. Add it to allowed_hosts.'
                raise GatewayError(403, "host_not_allowed", message)
            self._last_good_host = host
        origin = headers.get(b"origin")
        if origin and origin not in self._origins and not is_loopback(_host_name(origin)):
            page = origin.decode("latin-1")
            message = f'Pages from "{page}" may not call this gateway. Add it to allowed_origins.'
            raise GatewayError(403, "origin_not_allowed", message)


def _session(digest: bytes, until: str) -> str:
    return f"{until}.{hmac.digest(digest, until.encode(), 'sha256').hex()}"


def _unless_expired(caller: Caller) -> Caller:
    if caller.key and (expires := caller.key.expires) and expires.timestamp() <= time.time():
        message = f'The key "{caller.name}" expired at {expires.isoformat()}.'
        raise GatewayError(401, "key_expired", message)
    return caller


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _host_name(url: bytes) -> str:
    try:
        return urlsplit(url.decode("latin-1")).hostname or ""
    except ValueError:
        return ""


def _digest(secret: Secret) -> bytes:
    """Looking up a digest takes no longer for a nearly right key than for a wrong one."""
    return hashlib.sha256(secret.get_secret_value().encode()).digest()


def _needs_admin(status: int) -> GatewayError:
    message = "This route needs the config's admin_key, as `Authorization: Bearer`."
    return GatewayError(status, "admin_key_required", message)
