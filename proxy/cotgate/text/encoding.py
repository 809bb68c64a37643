"""Turning a user's file into text.

UTF-8, UTF-16 and UTF-32 show themselves in their first bytes, and `json.detect_encoding` tells
them apart for any text. A code page does not: a wrong guess would give other letters and no
error, so none is made.
"""

import json
import re

_UNDECODED = re.compile("[\udc80-\udcff]")


def encoding_of(start: bytes) -> str:
    """The codec for a file that begins with these bytes. Four are enough."""
    return json.detect_encoding(start)


def decode_file(content: bytes) -> str:
    """The text of a user's file in UTF-8, UTF-16 or UTF-32, without its byte order mark.

    Line ends are left as they are. Any other encoding raises UnicodeError, with a message for the
    user that names the line but not the file.
    """
    try:
        return content.decode(encoding_of(content))
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding).count("\n") + 1
        message = f"line {line} is not valid {error.encoding.upper()}. Save the file as UTF-8."
        raise UnicodeError(message) from None


def has_undecoded_bytes(text: str) -> bool:
    """Of text that was decoded with `errors="surrogateescape"`."""
    return not text.isascii() and bool(_UNDECODED.search(text))
