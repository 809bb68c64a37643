"""Finding speak blocks in text that arrives in pieces. The gateway has taken out the thoughts."""

import re
from typing import Literal, NamedTuple

from cotgate_plugins.disclosure.settings import Tags

Place = Literal["spoken", "untagged"]
Role = Literal["speak", "/speak", "half"]

_ROLES: tuple[Role, ...] = ("speak", "/speak")
_PLACES: dict[Role, Place] = {"speak": "spoken"}
_NOUNS = (" tag", " block", " token")
_LOOK_AHEAD = max(map(len, _NOUNS))


class Piece(NamedTuple):
    """For a tag, `place` is where the text after it belongs."""

    place: Place
    text: str
    tag: Role | None = None


class Grammar:
    """The patterns for one pair of tags."""

    def __init__(self, tags: Tags) -> None:
        marks = list(tags.speak)
        self.longest = max(map(len, marks))
        self.prose = _tokens(marks, "`")
        self.json = _tokens(marks, r'\\["\\]|["{}\[\]]')
        self.start = _starts(marks)
        firsts = re.escape("".join(mark[0] for mark in marks))
        self.notable = re.compile(f"[{firsts}`]", re.IGNORECASE)


def _tokens(marks: list[str], others: str) -> re.Pattern[str]:
    return re.compile("|".join([*(f"({re.escape(mark)})" for mark in marks), others]), re.I | re.S)


def _starts(marks: list[str]) -> re.Pattern[str]:
    starts = {re.escape(mark[:end]) for mark in marks for end in range(1, len(mark))}
    return re.compile(rf"(?:{'|'.join(sorted(starts))})\Z", re.IGNORECASE)


class BlockScanner:
    """Reads each character once. The pieces, joined, are the input, however it was cut.

    A tag is only being mentioned if it stands between backticks or before the word "tag", or with
    `json` in a JSON string.
    """

    def __init__(self, grammar: Grammar, *, json: bool = False) -> None:
        self._grammar = grammar
        self._json = json
        self.place: Place = "untagged"
        self._held = self._previous = self._last_mark = ""
        self._in_code = self._in_string = self._formatted = False
        self._depth = 0

    def feed(self, text: str) -> list[Piece]:
        if self._held or self._json or self._grammar.notable.search(text):
            return self._scan(self._held + text, final=False)
        if not text:
            return []
        self._previous = text[-1]
        return [Piece(self.place, text)]

    def flush(self, *, cut: bool) -> list[Piece]:
        """The rest. Half a tag is text only if the reply ended by itself, outside a speak block."""
        half = self._half_tag(self._held, 0) == 0
        if self._held and half and (cut or (self.place == "spoken" and len(self._held) > 1)):
            held, self._held = self._held, ""
            return [Piece("untagged", held, "half")]
        return self._scan(self._held, final=True)

    def interrupt(self) -> list[Piece]:
        """A thought comes next, which ends any block."""
        pieces = self._scan(self._held, final=True) if self._held else []
        self.place, self._previous = "untagged", ""
        self._in_code, self._in_string, self._depth = False, False, 0
        return pieces

    def _scan(self, text: str, *, final: bool) -> list[Piece]:
        pieces, start, position = [], 0, 0
        undecided = len(text) if final else self._half_tag(text, 0)
        while (token := self._pattern.search(text, position)) and token.start() < undecided:
            self._pass_over(text[position : token.start()])
            position = token.start()
            role = _ROLES[token.lastindex - 1] if token.lastindex else None
            following = text[token.end() : token.end() + _LOOK_AHEAD]
            mentioned = self._is_mentioned(role, following) if role else True
            if mentioned is None and not final:
                undecided = position
                break
            if role and not mentioned:
                pieces.append(Piece(self.place, text[start:position]))
                self.place, start = _PLACES.get(role, "untagged"), token.end()
                pieces.append(Piece(self.place, token[0], role))
                self._in_code, self._depth, self._formatted = False, 0, True
            else:
                self._note(token[0])
            self._pass_over(token[0])
            position = token.end()
            undecided = len(text) if final else self._half_tag(text, position)
        self._pass_over(text[position:undecided])
        self._held = text[undecided:]
        pieces.append(Piece(self.place, text[start:undecided]))
        return [piece for piece in pieces if piece.text]

    def _is_mentioned(self, role: Role, following: str) -> bool | None:
        """None if that depends on text that has yet to come."""
        if self._in_string or (self._in_code and not self._formatted):
            return True
        signs: tuple[str, ...] = ()
        if self._previous == "`" and self._in_code:
            signs = ("`",)
        elif self._previous == " " and role in _PLACES:
            signs = _NOUNS
        if following.startswith(signs):
            return True
        return None if any(sign.startswith(following) for sign in signs) else False

    @property
    def _pattern(self) -> re.Pattern[str]:
        return self._grammar.json if self._json else self._grammar.prose

    def _half_tag(self, text: str, position: int) -> int:
        """Where a tag or an escape may be starting at the end of `text`; else its length."""
        grammar = self._grammar
        if found := grammar.start.search(text, max(position, len(text) - grammar.longest)):
            return found.start()
        escaping = self._json and position < len(text) and text.endswith("\\")
        return len(text) - escaping

    def _pass_over(self, text: str) -> None:
        self._previous = text[-1:] or self._previous
        self._last_mark = text.rstrip()[-1:] or self._last_mark

    def _note(self, token: str) -> None:
        if token == "`":
            self._in_code = not self._in_code
        elif token == '"':
            opens = self._depth > 0 and self._last_mark in "{[,:"
            self._in_string = opens and not self._in_string
        elif token in "{[]}" and not self._in_string:
            self._depth = max(0, self._depth + (1 if token in "{[" else -1))
