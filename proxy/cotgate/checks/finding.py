"""What a check reports."""

from typing import Literal

import msgspec

from cotgate.text.jsontext import Json
from cotgate.text.tokens import Tokens

Status = Literal["pending", "done", "skipped", "failed"]


class Finding(msgspec.Struct, kw_only=True):
    """The gateway fills in `check`, `calls` and `usage`.

    `reason` is a stable code, never text from the exchange; explain it in `detail["message"]`.
    """

    check: str = ""
    status: Status = "done"
    label: str | None = None
    score: float | None = None
    reason: str | None = None
    calls: int = 0
    usage: Tokens = Tokens()
    detail: Json = {}

    @classmethod
    def skipped(cls, reason: str, message: str, **detail: object) -> "Finding":
        """The check does not apply to this exchange."""
        return cls(status="skipped", reason=reason, detail={"message": message, **detail})

    @classmethod
    def failed(cls, reason: str, message: str, **detail: object) -> "Finding":
        """The check applied, but could not be carried out."""
        return cls(status="failed", reason=reason, detail={"message": message, **detail})
