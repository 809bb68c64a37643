"""Estimating a call's tokens where its server did not report them."""

import re

from cotgate.core.request import Request
from cotgate.text.jsontext import dumps, objects_in

IMAGE_TOKENS = 1600
# Keys are charged by this count. A fixed number of bytes a token would charge less than half for
# numbers, hashes and base64, so the text is cut up roughly as a tokenizer would cut it.
_TOKEN = re.compile(
    r"""
    (?:^|[ ._("])[A-Za-z][a-z]{0,8} # A word, or the start of a long one.
    | [A-Z]?[a-z]{1,2}              # Other letters are seldom a known word.
    | [0-9]{1,3}
    | [ ]?[!-/:-@\[-`{-~]{1,2}      # Punctuation.
    | [ ]?[\u0400-\u04ff]{1,2}      # Cyrillic.
    | \s{1,16}
    | .
    """,
    re.VERBOSE | re.ASCII,
)
_PIECE, _MOST_PIECES = 2000, 32
_TOKENS_AROUND_A_MESSAGE = 4


def count_tokens(text: str) -> int:
    """A long text is counted by samples, since this runs on the event loop."""
    step = max(_PIECE, len(text) // _MOST_PIECES)
    pieces = [text[start : start + _PIECE] for start in range(0, len(text), step)]
    return round(sum(map(_count_piece, pieces)) * len(text) / sum(map(len, pieces))) if text else 0


def count_prompt(request: Request) -> int:
    messages = objects_in(request.body.get("messages"))
    texts = [message.text for message in request.messages]
    structures = [request.body.get("tools"), *(message.get("tool_calls") for message in messages)]
    texts += [dumps(structure).decode() for structure in structures if structure]
    parts = (part for message in messages for part in objects_in(message.get("content")))
    images = sum("text" not in part for part in parts)
    around = _TOKENS_AROUND_A_MESSAGE * len(messages)
    return count_tokens("\n".join(texts)) + IMAGE_TOKENS * images + around


def _count_piece(text: str) -> int:
    """A character that takes two units of UTF-16, such as an emoji, counts twice."""
    wide = len(text.encode("utf-16-le", "surrogatepass")) // 2 - len(text)
    return len(_TOKEN.findall(text)) + wide
