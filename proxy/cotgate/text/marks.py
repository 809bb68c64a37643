"""Finding marks in text that arrives in pieces, where a piece may end in the middle of one."""

import re

LONGEST_MARK = 200


def cut_short(literal: str) -> str:
    """A pattern for `literal`, or for as much of it as there is before the text ends."""
    return "".join(rf"(?:{re.escape(character)}|\Z)" for character in literal)


class Marks:
    """Finds marks, such as tags, in text that arrives in pieces.

    `whole` is a pattern for a mark, and `begun` for an unfinished one, which `cut_short` helps to
    write. An unfinished mark counts only in the last 200 characters of a text. `flags` apply to
    both patterns. It keeps no state: put what `search` leaves over in front of the next piece.
    """

    def __init__(self, whole: str, begun: str, flags: int = 0) -> None:
        self.pattern = re.compile(whole, flags)
        self._begun = re.compile(rf"(?:{begun})\Z", flags)

    def search(
        self, text: str, position: int, *, final: bool = False
    ) -> tuple[re.Match[str] | None, int]:
        """The next mark from `position` on, and where the plain text before it ends.

        If there is no mark, the text from that place on may be the start of one, and is to be held
        back. Pass `final` if no more text will come, and nothing is left over.
        """
        found = self.pattern.search(text, position)
        certain = final or (found and found.start() < len(text) - LONGEST_MARK)
        end = len(text) if certain else self.half_at(text, position)
        return (found, found.start()) if found and found.start() < end else (None, end)

    def half_at(self, text: str, position: int) -> int:
        """Where a mark may be starting at the end of `text[position:]`; else `len(text)`."""
        begun = self._begun.search(text, max(position, len(text) - LONGEST_MARK))
        return begun.start() if begun else len(text)
