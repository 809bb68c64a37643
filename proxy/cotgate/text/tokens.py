"""Token counts."""

from typing import Any

import msgspec


class Tokens(msgspec.Struct, frozen=True):
    """The token counts of one call, or the sum of several: they can be added with `+`.

    `reasoning_tokens` are part of `output_tokens`, and `cached_tokens` of `input_tokens`.
    `estimated` is true when the server did not report some of them.
    """

    input_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0
    cached_tokens: int = 0
    estimated: bool = False

    @property
    def total(self) -> int:
        """Input and output tokens together."""
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
            self.cached_tokens + other.cached_tokens,
            self.estimated or other.estimated,
        )


class TokensWithWrites(Tokens, frozen=True):
    """Of calls that wrote part of their input to a prompt cache, at a higher price.

    `written_1h` is the part of `written` that is kept for an hour. Only a price tells them from
    other input, so records do without them.
    """

    written: int = 0
    written_1h: int = 0

    def __add__(self, other: Tokens) -> Tokens:
        written, written_1h = cache_writes(other)
        total = Tokens.__add__(self, other)
        return with_cache_writes(total, self.written + written, self.written_1h + written_1h)

    __radd__ = __add__


def cache_writes(usage: Tokens) -> tuple[int, int]:
    return (usage.written, usage.written_1h) if isinstance(usage, TokensWithWrites) else (0, 0)


def with_cache_writes(usage: Tokens, written: int, written_1h: int = 0) -> Tokens:
    if not (written := min(max(written, written_1h), usage.input_tokens)):
        return usage
    writes: dict[str, Any] = {"written": written, "written_1h": min(written_1h, written)}
    return TokensWithWrites(**msgspec.structs.asdict(usage) | writes)


def estimate_tokens(text: str) -> int:
    """A rough count of a text's tokens, with no tokenizer: one for four bytes of UTF-8."""
    return -(-len(text.encode(errors="replace")) // 4)
