"""Failures that have a message for someone: a client, or the person who starts the gateway."""

import difflib
from collections.abc import Iterable

Headers = list[tuple[bytes, bytes]]


class SetupError(Exception):
    """The gateway or a command cannot start. The message says why and what to do."""

    exit_code = 1


class ConfigError(SetupError):
    """A config file or an option is wrong."""

    exit_code = 2


class GatewayError(Exception):
    """Ends a request with `status` and a stable `code`, in the client protocol's error shape."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.message = message


class Refusal(GatewayError):
    """Raised by a stage to refuse a request or a reply."""

    def __init__(self, message: str) -> None:
        super().__init__(403, "policy_violation", message)


class UpstreamError(GatewayError):
    """The upstream's own error, which reaches the client as the bytes that came in."""

    def __init__(self, status: int, message: str, raw: bytes, headers: Headers, *, framed: bool):
        super().__init__(status, "upstream_error", message)
        self.raw = raw
        self.headers = headers
        self.framed = framed


def suggest(word: str, known: Iterable[str]) -> str:
    """The sentence that follows an "unknown name" error."""
    names = sorted(known)
    if close := difflib.get_close_matches(word.lower(), names, n=1):
        return f'Did you mean "{close[0]}"?'
    return f"Choose from: {', '.join(names)}." if names else "None is defined."
