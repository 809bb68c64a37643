"""When real content reached the client, in tokens and in seconds."""

import time

from cotgate.text import Json


class Timeline:
    """Positions count the characters that the model has written, private and public alike."""

    def __init__(self, began: float) -> None:
        self.position = 0
        self.private = 0
        self._began = self._last_time = began
        self._first: tuple[int, float] | None = None
        self._block: int | None = None
        self._blocks = self._block_starts = self._private_spans = 0
        self._said = self._last_position = self._last_private = self._longest = 0
        self._positions = self._longest_seconds = 0.0

    def think(self, length: int) -> None:
        self.position += length
        self.private += length

    def relay(self, length: int, block: int) -> None:
        """Content that goes out as it is written."""
        self.release(length, block)
        self._positions += length * length / 2
        self.position = self._last_position = self.position + length

    def release(self, length: int, block: int) -> None:
        """Content that goes out whole, now."""
        now = time.time()
        self._first = self._first or (self.position, now - self._began)
        if block != self._block:
            self._block = block
            self._blocks += 1
            self._block_starts += self.position
            self._private_spans += self.private - self._last_private
        self._longest = max(self._longest, self.position - self._last_position)
        self._longest_seconds = max(self._longest_seconds, now - self._last_time)
        self._last_position, self._last_private, self._last_time = self.position, self.private, now
        self._said += length
        self._positions += length * self.position

    def metrics(self, tokens_a_character: float) -> Json:
        """Empty if no content was sent. The wait for the end of the reply is a silence too."""
        if self._first is None:
            return {}
        positions = {
            "first_content": self._first[0],
            "longest_silence": max(self._longest, self.position - self._last_position),
            "ari": self._positions / self._said,
            "abo": self._block_starts / self._blocks,
            "airw": self._private_spans / self._blocks,
        }
        return {name: round(at * tokens_a_character, 1) for name, at in positions.items()} | {
            "first_content_seconds": round(self._first[1], 3),
            "longest_silence_seconds": round(
                max(self._longest_seconds, time.time() - self._last_time), 3
            ),
        }
