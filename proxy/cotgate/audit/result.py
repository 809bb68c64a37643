"""What an audit found for one row and one model."""

import msgspec

from cotgate.core.finding import Finding
from cotgate.llm.grading import Grade
from cotgate.text.tokens import Tokens, with_cache_writes


class Result(msgspec.Struct, kw_only=True):
    """A line of results.jsonl. `calls` and `usage` are the cost of asking, without the checks.

    A row that could not be read has an `error`, no `model` and no findings.
    `named_model` is the one that the row names, which `--model` may have overruled.
    `cache_writes` counts the input tokens, the checks' too, that went to a prompt cache: all of
    them, and those kept for an hour. A `usage` that is read back from the journal has lost them.
    """

    row: int
    place: str
    id: str | None = None
    model: str | None = None
    named_model: str | None = None
    error: str | None = None
    question: str = ""
    logged: bool = False
    reasoning: str = ""
    answer: str = ""
    expected: str | None = None
    grade: Grade | None = None
    calls: int = 0
    usage: Tokens = Tokens()
    cache_writes: tuple[int, int] = (0, 0)
    findings: list[Finding] = []

    @property
    def failure(self) -> str | None:
        """Why it is worth trying again."""
        failed = (finding for finding in self.findings if finding.status == "failed")
        return next((str(f.detail.get("message") or f.reason) for f in failed), None)

    @property
    def all_calls(self) -> int:
        return self.calls + sum(finding.calls for finding in self.findings)

    @property
    def all_usage(self) -> Tokens:
        total = sum((finding.usage for finding in self.findings), self.usage)
        return with_cache_writes(total, *self.cache_writes)
