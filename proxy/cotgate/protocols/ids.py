"""Ids that the gateway makes, and ids in a form that every provider takes."""

import hashlib
import re
import secrets

_LONGEST_ID = 64


def new_id(prefix: str) -> str:
    return f"{prefix}_cg{secrets.token_hex(12)}"


def is_our_id(given: object, prefix: str) -> bool:
    return str(given).startswith(f"{prefix}_cg")


def portable_user(given: object) -> object:
    """Claude Code's is JSON of 176 characters, where chat providers allow 64 or 128."""
    return portable_id(given) if isinstance(given, str) and len(given) > _LONGEST_ID else given


def portable_id(given: object) -> str:
    """Providers differ in the length and the letters that they allow in an id."""
    text = str(given)
    if len(text) <= _LONGEST_ID and re.fullmatch(r"[\w-]+", text, re.ASCII):
        return text
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]
