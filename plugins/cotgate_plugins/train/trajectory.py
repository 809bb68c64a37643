"""Reading think and speak blocks strictly, as a model should learn to write them."""

import re
from typing import NamedTuple, Self

_ENDS = re.compile(r"<([\w:.-]+)>.*</([\w:.-]+)>", re.DOTALL)


class Round(NamedTuple):
    thought: str
    said: str


class Tags(NamedTuple):
    think: str = "think"
    speak: str = "speak"

    @classmethod
    def used_in(cls, trajectory: str) -> Self | None:
        """One begins with a think block and ends with a speak block."""
        ends = _ENDS.fullmatch(trajectory.strip())
        return cls(ends[1], ends[2]) if ends and ends[1] != ends[2] else None

    def rounds(self, text: str) -> list[Round]:
        """Empty unless the text is nothing but think and speak blocks in turn, none empty."""
        marks = [f"<{slash}{name}>" for name in self for slash in ("", "/")]
        parts = re.split(f"({'|'.join(map(re.escape, marks))})", text, flags=re.IGNORECASE)
        found, between = parts[1::2], [part.strip() for part in parts[::2]]
        inside, outside = between[1::2], between[::2]
        if found != marks * (len(found) // len(marks)) or any(outside) or not all(inside):
            return []
        return list(map(Round, inside[::2], inside[1::2]))
