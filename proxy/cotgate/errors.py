"""Failures that have a message for someone: a client, or the person who starts the gateway."""

import difflib
import importlib.util
import math
from collections.abc import Iterable

__all__ = [
    "ConfigError",
    "GatewayError",
    "SetupError",
]

Headers = list[tuple[bytes, bytes]]

_MOST_CAUSES = 8


class SetupError(Exception):
    """The gateway or a command cannot start. The message says why and what to do."""

    exit_code = 1


class ConfigError(SetupError):
    """A config file or an option is wrong."""

    exit_code = 2


class GatewayError(Exception):
    """Ends a request with `status` and a stable `code`, in the client protocol's error shape."""

    def __init__(self, status: int, code: str, message: str, headers: Headers | None = None):
        super().__init__(message)
        self.headers = headers or []
        self.status = status
        self.code = code
        self.message = message


class Refusal(GatewayError):
    """Raised by a stage to refuse a request or a reply. `facts` go in the record's decision."""

    def __init__(self, message: str, **facts: object) -> None:
        super().__init__(403, "policy_violation", message)
        self.facts = facts
        self.recorded = False


class LimitReached(GatewayError):
    """A key's limit. Without `soon`, SDKs are told not to try again by themselves."""

    def __init__(self, code: str, message: str, wait: float, *, soon: bool = True) -> None:
        headers = [(b"retry-after", b"%d" % max(1, math.ceil(wait)))]
        super().__init__(429, code, message, headers + [(b"x-should-retry", b"false")] * (not soon))


class UpstreamError(GatewayError):
    """The upstream's own error. A client of the same `protocol` gets the bytes that came in."""

    def __init__(
        self,
        status: int,
        message: str,
        raw: bytes,
        headers: Headers,
        protocol: str,
        *,
        framed: bool,
    ) -> None:
        super().__init__(status, "upstream_error", message, headers)
        self.raw = raw
        self.protocol = protocol
        self.framed = framed


def drop_frames(error: BaseException | None) -> None:
    """For an error that has been dealt with.

    Its traceback holds each frame that it passed, and with them the whole request. Often one of
    those frames holds the error in turn, so that none of it is freed.
    """
    for _ in range(_MOST_CAUSES):
        if error is not None:
            error.__traceback__, error = None, error.__cause__ or error.__context__


def require_extra(extra: str, user: str, *modules: str) -> None:
    if not all(map(importlib.util.find_spec, modules)):
        raise ConfigError(f"{user} needs the {extra} extra: pip install '.[{extra}]' in a clone.")


def suggest(word: str, known: Iterable[str]) -> str:
    """The sentence that follows an "unknown name" error."""
    names = sorted(known)
    if close := difflib.get_close_matches(word.lower(), names, n=1):
        return f'Did you mean "{close[0]}"?'
    return f"Choose from: {', '.join(names)}." if names else "None is defined."


def too_long_to_hold(limit: str) -> GatewayError:
    return GatewayError(413, "reply_too_long_to_hold", f"A gate can't hold a reply over {limit}.")
