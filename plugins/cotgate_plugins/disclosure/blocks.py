"""Finding speak blocks in text that arrives in pieces. The gateway has taken out the thoughts."""

import re
from typing import Literal, NamedTuple

from cotgate.text import Marks, cut_short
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
        whole = "|".join(f"({re.escape(mark)})" for mark in tags.speak)
        begun = "|".join(cut_short(mark[:-1]) for mark in tags.speak)
        self.prose = Marks(f"{whole}|`", begun, re.IGNORECASE)
        self.json = Marks(rf'{whole}|\\["\\]|["{{}}\[\]]', rf"{begun}|\\", re.IGNORECASE)
        firsts = re.escape("".join(mark[0] for mark in tags.speak))
        self.notable = re.compile(f"[{firsts}`]", re.IGNORECASE)


class BlockScanner:
    """Reads each character once. The pieces, joined, are the input, however it was cut.

    A tag is only being mentioned if it stands between backticks or before the word "tag", or with
    `json` in a JSON string.
    """

    def __init__(self, grammar: Grammar, *, json: bool = False) -> None:
        self._grammar = grammar
        self._json = json
        self._marks = grammar.json if json else grammar.prose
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
        half = self._marks.half_at(self._held, 0) == 0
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
        while True:
            token, end = self._marks.search(text, position, final=final)
            self._pass_over(text[position:end])
            position = end
            if token is None:
                break
            role = _ROLES[token.lastindex - 1] if token.lastindex else None
            following = text[token.end() : token.end() + _LOOK_AHEAD]
            mentioned = self._is_mentioned(role, following) if role else True
            if mentioned is None and not final:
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
        self._held = text[position:]
        pieces.append(Piece(self.place, text[start:position]))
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
