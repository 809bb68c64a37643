"""Cutting a stream of text into sentences, at the same places however it arrives."""

import re

from cotgate.text import split_steps

_MAY_END = re.compile(r"""[.!?…]["'”’)*_]{0,4}(?=\s)|[。！？][”」]?(?=[^”」])|(?=\n)""")
_NOTABLE = re.compile(r"""[.!?…"'”’)*_。！？」\n]""")
_LOOK_BACK = 6
_CONTEXT = 200
_LEADS_ON = (":", "：", ",", "，", "=")
_TITLE = re.compile(r"#.*|\*\*[^*]+\*\*|\W*")
_TRAILING = re.compile(r"[*_\s]*")
_LITERAL_MARK = re.compile(r"```|~~~|\$\$|\\[\[\]]")


class Clauses:
    """Cuts wherever a sentence may end. The parts, joined, are the input."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._recent = ""

    def feed(self, text: str) -> list[str]:
        if not self._recent and not _NOTABLE.search(text):
            self._parts.append(text)
            return []
        window = self._recent + text
        done: list[str] = []
        start = first = len(self._recent)
        for found in _MAY_END.finditer(window):
            if found.end() >= first and (found.end() > start or (self._parts and not done)):
                done.append(self.flush() + window[start : found.end()])
                start = found.end()
        self._parts.append(window[start:])
        self._recent = window[-_LOOK_BACK:] if _NOTABLE.match(window[-1:]) else ""
        return done

    def flush(self) -> str:
        text, self._recent = "".join(self._parts), ""
        self._parts.clear()
        return text


class Sentences:
    """Each has the white space before it. Code and formulas stay with the words that lead to them.

    An end is known at the white space after it, so no sentence waits for the next word.
    """

    def __init__(self) -> None:
        self._clauses = Clauses()
        self._parts: list[str] = []
        self._tail = ""
        self._closer = ""

    def feed(self, text: str) -> list[str]:
        done = []
        for clause in self._clauses.feed(text):
            self._parts.append(clause)
            self._tail = (self._tail + clause)[-_CONTEXT:]
            self._follow_literals(clause)
            if not self._closer and self._ends():
                done.append(self._take())
        return done

    def flush(self) -> str:
        self._closer = ""
        return self._take() + self._clauses.flush()

    def _take(self) -> str:
        text, self._tail = "".join(self._parts), ""
        self._parts.clear()
        return text

    def _follow_literals(self, clause: str) -> None:
        if clause in ("\n", "\n\r") and self._closer in ("$$", "\\]"):
            self._closer = ""  # No formula has a blank line, so the mark was something else.
        for mark in _LITERAL_MARK.findall(clause):
            if mark == self._closer:
                self._closer = ""
            elif not self._closer and mark != "\\]":
                self._closer = "\\]" if mark == "\\[" else mark

    def _ends(self) -> bool:
        line = self._tail.rpartition("\n")[2]
        if line.rstrip().endswith(("```", "~~~", "$$", "\\]")):
            return True
        if _leads_on(self._tail):
            return False
        if not line.rstrip("\"'”’)*_").endswith((".", "!", "?", "…")):
            return True
        # The splitter decides by the next word, so it is shown a name, which may follow "Dr.".
        return not line.count("`") % 2 and split_steps(f"{line} Lee left")[-1] == "Lee left"


def _leads_on(text: str) -> bool:
    """Whether it ends in a colon or the like, in a heading, or in a line with no word."""
    # Read backwards, since a search for a run at the end would try every start.
    trailing = _TRAILING.match(text[::-1])
    if trailing and text[: len(text) - trailing.end()].endswith(_LEADS_ON):
        return True
    return bool(_TITLE.fullmatch(text.rpartition("\n")[2].strip()))
