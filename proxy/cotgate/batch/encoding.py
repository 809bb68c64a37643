"""Which encoding a text file has, judged from a sample so that its size does not matter."""

import re
from pathlib import Path

from cotgate.batch.rows import UnreadableError

_SAMPLE_BYTES = 64 * 1024
# What Excel and Notepad write. Left to choose among all code pages, the detector takes a few
# accents in a short file for a rare one.
_SAVED_AS = "utf_8 utf_16 utf_16_le utf_16_be utf_32 cp1252 cp1250 cp1251 gb18030 cp932 cp949 big5"
_UNDECODED = re.compile("[\udc80-\udcff]")

UNDECODABLE = "it has bytes that are not in the file's encoding; save the file as UTF-8"


def detect_encoding(path: Path) -> str:
    sample = _sample(path)
    text = sample.decode(errors="surrogateescape")
    damaged = len(_UNDECODED.findall(text))
    sound = sum(not character.isascii() for character in text) - damaged
    # One pasted byte must cost its own row, and not garble all the others.
    if sound >= 2 * damaged and not _is_wide(sample):
        return "utf-8"
    from charset_normalizer import from_bytes  # noqa: PLC0415

    matches = from_bytes(sample, cp_isolation=_SAVED_AS.split(), threshold=0.5)
    best = matches.best()
    if best is None:
        raise UnreadableError("it is not text in a known encoding. Save it as UTF-8.")
    # Western accents are valid letters in the other Latin code page too, and more common.
    western = (m for m in matches if "cp1252" in m.could_be_from_charset and m.chaos <= best.chaos)
    return "cp1252" if any(western) else best.encoding


def read_text(path: Path) -> str:
    """A small file, however an editor saved it. Raises ValueError if it is not text."""
    try:
        return path.read_bytes().decode(detect_encoding(path)).removeprefix("\ufeff")
    except (UnreadableError, UnicodeError):
        raise ValueError("it is not text in a known encoding. Save it as UTF-8.") from None


def has_undecoded_bytes(text: str) -> bool:
    return not text.isascii() and bool(_UNDECODED.search(text))


def _is_wide(sample: bytes) -> bool:
    return sample.startswith((b"\xff\xfe", b"\xfe\xff")) or sample.count(0) > len(sample) / 4


def _sample(path: Path) -> bytes:
    """The lines that tell encodings apart, which may all be far down."""
    with path.open("rb") as file:
        head = file.read(_SAMPLE_BYTES)
        if _is_wide(head):
            # The cut may fall inside an emoji, whose first half is not valid alone.
            return re.sub(rb"(?s)(?:.[\xd8-\xdb]|[\xd8-\xdb].)\Z", b"", head)
        file.seek(0)
        sample = bytearray()
        while len(sample) < _SAMPLE_BYTES and (line := file.readline(16 * _SAMPLE_BYTES)):
            if not line.isascii():
                sample += line
        return bytes(sample)
