"""Extracting the tags from a reply as it arrives, and leaving the utterance."""

import json
import re

from cotgate.text import Json, Marks, cut_short
from cotgate_plugins.beliefs.hypotheses import Posterior
from cotgate_plugins.beliefs.posterior import as_lines

POSTERIOR, INTENT, CONTENT, UTTERANCE = NAMES = (
    "posterior",
    "selected_intent",
    "selected_content",
    "utterance",
)
_TAG = rf"<(/?)({'|'.join(NAMES)})(?:\s[^<>]{{0,60}}?)?(/?)>"
_HALF_TAG = rf"</?(?:{'|'.join(map(cut_short, NAMES))})(?:\s[^<>]{{0,60}})?/?"
_TAGS = Marks(_TAG, _HALF_TAG, re.I | re.ASCII)
# Any closing tag ends a block that is not for the client, since models misspell them.
_TAGS_IF_HIDDEN = Marks(rf"{_TAG}|</\w{{1,20}}>", rf"{_HALF_TAG}|</\w{{1,20}}", re.I | re.ASCII)
_EMPTY_FENCE = re.compile(r"\A\s*```\w*\s*```")
# Beyond this, untagged text after the posterior is the reply itself, and is worth streaming.
_LONGEST_PREAMBLE = 200


class TagExtractor:
    """`feed` gives the text for the client, the same however the reply is cut.

    With `awaits_utterance` it holds untagged text back, since an utterance block may yet come in
    its place. Otherwise it leaves a reply as it is, unless that begins with a tag.
    """

    def __init__(self, *, awaits_utterance: bool) -> None:
        self.inside: str | None = None
        self._blocks: dict[str, list[str]] = {}
        self._flowing = not awaits_utterance
        self._held = ""
        self._untagged: list[str] = []
        self._after_posterior = 0
        self._space: list[str] = []
        self._has_said = self._ends_in_space = self._after_tag = self._literal = False

    def block(self, name: str) -> str | None:
        """The text of the last block of that name."""
        return "".join(self._blocks[name]).strip() if name in self._blocks else None

    def feed(self, piece: str) -> str:
        text, said, start = self._held + piece, [], 0
        self._held = ""
        while not self._literal:
            marks = _TAGS if self.inside in (None, UTTERANCE) else _TAGS_IF_HIDDEN
            tag, end = marks.search(text, start)
            said.append(self._take(text[start:end]))
            start = end
            if tag is None:
                self._held = text[end:]
                return "".join(said)
            if not self._literal:
                self._enter(tag[2].lower() if tag[2] and not (tag[1] or tag[3]) else None)
                start = tag.end()
        return "".join(said) + self._take(text[start:])

    def flush(self, *, cut: bool) -> str:
        """Half a tag is text only at the end of a whole reply that has no tags."""
        held, self._held = self._held, ""
        is_text = self._literal or not (cut or (self._after_tag and held != "<"))
        return (self._take(held) if is_text else "") + self.release()

    def release(self) -> str:
        """The untagged text that was held back, if there has been no utterance."""
        return "" if UTTERANCE in self._blocks else self._say_untagged()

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
            self._literal |= self._flowing and not self._after_tag and bool(text.strip())
            self._after_posterior += len(text) if POSTERIOR in self._blocks else 0
            if self._flowing or self._after_posterior > _LONGEST_PREAMBLE:
                return self._say_untagged()
        return ""

    def _say_untagged(self) -> str:
        text = "".join(self._untagged)
        self._untagged.clear()
        if self._after_tag:
            return self._say(
                text if self._flowing or self._has_said else _EMPTY_FENCE.sub("", text)
            )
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
