"""Writing CSV that a spreadsheet shows as text."""

import re
import unicodedata

_PLAIN_NUMBER = re.compile(r"-\d+(?:\.\d+)?")
# Excel's limit is 32,767 UTF-16 units, and it spills the rest into rows of its own.
_MAX_CHARACTERS = 16_000
# Where Excel expects semicolons, it starts a new cell after each one, and after a line break.
_FORMULA_START = re.compile(r"(^|[;\t\r\n])(?=[\s\"]{0,200}[=+\-@＝＋－＠])")


def csv_cell(value: object) -> str:
    """`value` as text for `csv.writer`, such that a spreadsheet will not run it as a formula.

    An apostrophe is put wherever a formula could start, control characters are escaped, and text is
    cut at 16,000 characters. None gives an empty cell.
    """
    text = "" if value is None else str(value)
    if _PLAIN_NUMBER.fullmatch(text):
        return text
    if len(text) > _MAX_CHARACTERS:
        text = text[:_MAX_CHARACTERS] + "…"
    if not text.isprintable():
        text = "".join(map(_visible, text.strip()))
    return _FORMULA_START.sub(r"\1'", text.strip())


def _visible(character: str) -> str:
    hidden = character not in "\n\t" and unicodedata.category(character) in ("Cc", "Cs")
    return ascii(character)[1:-1] if hidden else character
