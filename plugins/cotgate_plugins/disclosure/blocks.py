"""Finding think and speak blocks in text that arrives in pieces."""

import re
from typing import Literal, NamedTuple

from cotgate_plugins.disclosure.settings import Tags

Place = Literal["private", "spoken", "untagged"]


class Piece(NamedTuple):
    """For a tag, `place` is where the text after it belongs."""

    place: Place
    text: str
    is_tag: bool = False


class Grammar:
    """The patterns for one pair of tags."""

    def __init__(self, tags: Tags) -> None:
        think, speak = tags.think, tags.speak
        self.places: list[Place] = ["untagged", "private", "spoken", "untagged"]
        marks = [think.close, think.open, speak.open, speak.close]
        self.longest = max(map(len, marks))
        # A model may well think about the speak tag, so only its own closing tag ends a thought.
        self.private, self.public = _tokens(marks[:1], "`"), _tokens(marks, "`")
        self.json = _tokens(marks, r'\\["\\]|["{\[]')
        self.private_start, self.public_start = _starts(marks[:1]), _starts(marks)
        firsts = re.escape("".join(mark[0] for mark in marks))
        self.notable = re.compile(f"[{firsts}`]", re.IGNORECASE)


def _tokens(marks: list[str], others: str) -> re.Pattern[str]:
    return re.compile("|".join([*(f"({re.escape(mark)})" for mark in marks), others]), re.I | re.S)


def _starts(marks: list[str]) -> re.Pattern[str]:
    starts = {re.escape(mark[:end]) for mark in marks for end in range(1, len(mark))}
    return re.compile(rf"(?:{'|'.join(sorted(starts))})\Z", re.IGNORECASE)


class BlockScanner:
    """Reads each character once. The pieces, joined, are the input, however it was cut.

    A tag between backticks is only being quoted, and with `json` so is one in a JSON string.
    """

    def __init__(self, grammar: Grammar, *, json: bool = False) -> None:
        self._grammar = grammar
        self._json = json
        self.place: Place = "untagged"
        self._held = ""
        self._in_code = self._after_tick = self._in_json = self._in_string = False

    def feed(self, text: str) -> list[Piece]:
        if self._held or self._json or self._grammar.notable.search(text):
            return self._scan(self._held + text, final=False)
        if not text:
            return []
        self._after_tick = False
        return [Piece(self.place, text)]

    def flush(self, *, cut: bool) -> list[Piece]:
        """The rest. Half a tag is text only if the reply ended by itself, outside a speak block."""
        half = self._half_tag(self._held, 0) == 0 and self.place != "private"
        if self._held and half and (cut or (self.place == "spoken" and len(self._held) > 1)):
            held, self._held = self._held, ""
            return [Piece("untagged", held, is_tag=True)]
        return self._scan(self._held, final=True)

    def _scan(self, text: str, *, final: bool) -> list[Piece]:
        pieces, start, position = [], 0, 0
        undecided = len(text) if final else self._half_tag(text, 0)
        while (token := self._pattern.search(text, position)) and token.start() < undecided:
            quoted = self._after_tick and token.start() == position
            if token.lastindex and quoted and token.end() == len(text) and not final:
                undecided = token.start()
                break
            position, self._after_tick = token.end(), False
            if not token.lastindex:
                self._note(token[0])
            elif not (self._in_string or (quoted and text.startswith("`", position))):
                pieces.append(Piece(self.place, text[start : token.start()]))
                self.place, start = self._grammar.places[token.lastindex - 1], position
                pieces.append(Piece(self.place, token[0], is_tag=True))
                self._in_code = self._in_json = False
            undecided = len(text) if final else self._half_tag(text, position)
        self._after_tick &= undecided == position
        self._held = text[undecided:]
        pieces.append(Piece(self.place, text[start:undecided]))
        return [piece for piece in pieces if piece.text]

    @property
    def _pattern(self) -> re.Pattern[str]:
        if self.place == "private":
            return self._grammar.private
        return self._grammar.json if self._json else self._grammar.public

    def _half_tag(self, text: str, position: int) -> int:
        """Where a tag or an escape may be starting at the end of `text`; else its length."""
        grammar, private = self._grammar, self.place == "private"
        starts = grammar.private_start if private else grammar.public_start
        if found := starts.search(text, max(position, len(text) - grammar.longest)):
            return found.start()
        escaping = self._json and not private and position < len(text) and text.endswith("\\")
        return len(text) - escaping

    def _note(self, token: str) -> None:
        if token == "`":
            self._in_code = self._after_tick = not self._in_code
        elif token == '"':
            self._in_string = self._in_json and not self._in_string
        else:
            self._in_json |= token in "{["
