"""The name by which stages, checks and servers know a tool that is in a namespace."""

import hashlib
import re

_LONGEST_NAME = 64


def portable_name(whole: str) -> str:
    """`namespace__name`, within the length and the letters that every provider allows."""
    allowed = re.sub(r"[^\w-]", "_", whole, flags=re.ASCII)
    if allowed == whole and len(whole) <= _LONGEST_NAME:
        return whole
    digest = hashlib.sha256(whole.encode(errors="replace")).hexdigest()[:8]
    return f"{digest}_{allowed[len(digest) + 1 - _LONGEST_NAME :]}"
