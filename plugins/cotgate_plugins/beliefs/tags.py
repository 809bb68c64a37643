"""Lifting the tags out of a reply as it arrives, and leaving the utterance."""

import json
import re

from cotgate import Json
from cotgate_plugins.beliefs.hypotheses import Posterior
from cotgate_plugins.beliefs.posterior import as_lines

POSTERIOR, INTENT, CONTENT, UTTERANCE = NAMES = (
    "posterior",
    "selected_intent",
    "selected_content",
    "utterance",
)
_TAG = re.compile(rf"<(/?)({'|'.join(NAMES)}) ?>", re.IGNORECASE | re.ASCII)
_MARKS = [f"<{slash}{name} " for name in NAMES for slash in ("", "/")]
_LONGEST_MARK = max(map(len, _MARKS))
# Beyond this, untagged text after the posterior is the reply itself, and is worth streaming.
_LONGEST_PREAMBLE = 200


class Lifter:
    """`feed` gives the text for the client, the same however the reply is cut.

    A `patient` one holds untagged text back, since an utterance block may yet come in its place.
    """

    def __init__(self, *, patient: bool) -> None:
        self.inside: str | None = None
        self._blocks: dict[str, list[str]] = {}
        self._flowing = not patient
        self._held = ""
        self._untagged: list[str] = []
        self._after_posterior = 0
        self._space: list[str] = []
        self._has_said = self._ends_in_space = self._after_tag = False

    def block(self, name: str) -> str | None:
        """The text of the last block of that name."""
        return "".join(self._blocks[name]).strip() if name in self._blocks else None

    def feed(self, piece: str) -> str:
        text, said, start = self._held + piece, [], 0
        for tag in _TAG.finditer(text):
            said.append(self._take(text[start : tag.start()]))
            self._enter(None if tag[1] else tag[2].lower())
            start = tag.end()
        opening = text.rfind("<", max(start, len(text) - _LONGEST_MARK))
        half = text[opening:].lower() if opening >= 0 else ""
        end = opening if half and any(mark.startswith(half) for mark in _MARKS) else len(text)
        self._held = text[end:]
        return "".join(said) + self._take(text[start:end])

    def flush(self, *, cut: bool) -> str:
        """Half a tag is text only at the end of a whole reply that has no tags."""
        held, self._held = self._held, ""
        said = "" if cut or (self._blocks and held != "<") else self._take(held)
        if UTTERANCE not in self._blocks:
            said += self._say_untagged()
        return said

    def _enter(self, name: str | None) -> None:
        self.inside, self._after_tag = name, True
        if name:
            self._blocks[name] = []

    def _take(self, text: str) -> str:
        if self.inside == UTTERANCE:
            return self._say(text)
        if self.inside:
            self._blocks[self.inside].append(text)
        elif UTTERANCE not in self._blocks:
            self._untagged.append(text)
            self._after_posterior += len(text) if POSTERIOR in self._blocks else 0
            if self._flowing or self._after_posterior > _LONGEST_PREAMBLE:
                return self._say_untagged()
        return ""

    def _say_untagged(self) -> str:
        text = "".join(self._untagged)
        self._untagged.clear()
        if self._after_tag:
            return self._say(text)
        self._has_said |= bool(text.strip())
        self._ends_in_space = text[-1:].isspace() if text else self._ends_in_space
        return text

    def _say(self, text: str) -> str:
        """Without the white space that only sets tags apart."""
        words = text.rstrip()
        if not words:
            self._space.append(text)
            return ""
        said, self._space = "".join(self._space) + words, [text[len(words) :]]
        said = said if self._has_said and not self._ends_in_space else said.lstrip()
        self._has_said, self._ends_in_space = True, False
        return said


def tagged(posterior: Posterior, intent: str | None, content: Json | None, utterance: str) -> str:
    """A whole reply in the paper's format. With no intent, the two action tags are left out."""
    blocks = {POSTERIOR: f"\n{as_lines(posterior)}\n"}
    blocks |= {INTENT: intent, CONTENT: json.dumps(content, ensure_ascii=False)} if intent else {}
    blocks |= {UTTERANCE: utterance}
    return "\n".join(f"<{name}>{text}</{name}>" for name, text in blocks.items())
