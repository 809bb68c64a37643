"""Finding a matched value where it is spelt in a way that its rule does not match."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence

from cotgate.text import UNSPACED
from cotgate_plugins.rules.documents import Editor
from cotgate_plugins.rules.patterns import Rule, as_bytes

# The range after those scripts ends with Korean, which joins particles to a name.
_WORD = re.compile(rf"\d+|[^\W\d_{UNSPACED}\ua000-\ud7ff]+|[^\W_]")
_NUMBER = re.compile(r"\d+(?:[,.' \u00a0\u202f]\d{3}(?!\d))*")
_NO_CENTS = re.compile(r"(?<=\d)[.,]00?(?!\d)")
# Shorter ones, such as 12 or a year, stand in many texts for other reasons.
_SHORTEST, _FEWEST_DIGITS_ALONE = 3, 5
_LONGEST = 100
# Such a number is not by chance inside a longer one, as a telephone number is behind its prefix.
_FEWEST_DIGITS_WITHIN = 7
# Enough for LaTeX's `{,}` and `,\!`.
_WIDEST_GAP = 4


class Collector(Editor):
    """Changes nothing, and gathers in `values` what the rules match."""

    def __init__(self, rules: Sequence[Rule], replacement: str) -> None:
        super().__init__(rules, replacement, _ignore)
        self.values: set[str] = set()

    def _pieces(self, pieces: list[str]) -> list[str]:
        whole = as_bytes("".join(pieces))
        for rule in (rule for rule in self._rules if self._matches(rule, whole)):
            found = (match[0].decode(errors="replace") for match in rule.whole.finditer(whole))
            self.values.update(value for value in found if value not in self._replacement)
        return pieces


class SpellingMasker(Editor):
    """Masks `values` in any case, script of digits and punctuation, and their long numbers."""

    def __init__(self, values: Iterable[str], replacement: str) -> None:
        super().__init__((), replacement, _ignore)
        self._forms = {form for value in values for form in _forms(value)}
        self._starts = {form[:end] for form in self._forms for end in range(1, len(form) + 1)}
        numbers = (form for form in self._forms if form.isdecimal())
        self._lengths = {len(each) for each in numbers if len(each) >= _FEWEST_DIGITS_WITHIN}

    def _pieces(self, pieces: list[str]) -> list[str]:
        marker = self._replacement
        if not marker:
            return list(map(self._masked, pieces))
        masked = (marker.join(map(self._masked, piece.split(marker))) for piece in pieces)
        return [old if new == old else new for old, new in zip(pieces, masked, strict=True)]

    def _masked(self, text: str) -> str:
        kept, covered = [], 0
        for start, end in sorted(self._spans(text)):
            if start >= covered:
                kept += [text[covered:start], self._replacement]
            covered = max(covered, end)
        return "".join([*kept, text[covered:]]) if kept else text

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        fold: Callable[[str], str] = str.lower if text.isascii() else _fold
        begun: list[tuple[int, str]] = []
        end = 0
        for word in _WORD.finditer(text):
            folded = fold(word[0])
            if len(folded) >= _FEWEST_DIGITS_ALONE and self._holds_a_number(folded):
                yield word.span()
            unpadded = folded.lstrip("0") or folded
            if not begun and folded not in self._starts and unpadded not in self._starts:
                continue
            earlier = begun if word.start() - end <= _WIDEST_GAP else []
            grown = [(start, so_far + folded) for start, so_far in earlier]
            grown += {(word.start(), folded), (word.start(), unpadded)}
            begun, end = [each for each in grown if each[1] in self._starts], word.end()
            yield from ((start, end) for start, so_far in begun if so_far in self._forms)

    def _holds_a_number(self, word: str) -> bool:
        """Between zeros, as in an amount in cents, or anywhere if the number is long."""
        if not word.isdecimal():
            return False
        if len(core := word.strip("0")) >= _FEWEST_DIGITS_ALONE and core in self._forms:
            return True
        parts = (word[at : at + n] for n in self._lengths for at in range(len(word) - n + 1))
        return not self._forms.isdisjoint(parts)


def _forms(value: str) -> Iterator[str]:
    if _SHORTEST <= len(whole := _fold(value)) <= _LONGEST:
        yield whole
    if _SHORTEST <= len(rounded := _fold(_NO_CENTS.sub("", value))) <= _LONGEST:
        yield rounded
    for digits in map(_fold, [*_NUMBER.findall(value), whole if whole.isdecimal() else ""]):
        for form in (digits, digits.lstrip("0"), digits.strip("0")):
            if _FEWEST_DIGITS_ALONE <= len(form) <= _LONGEST:
                yield form


def _fold(text: str) -> str:
    """Its letters and digits, without case or accents."""
    plain = unicodedata.normalize("NFKD", text.casefold())
    return "".join(str(unicodedata.decimal(each, each)) for each in plain if each.isalnum())


def _ignore(_rule: Rule) -> None:
    pass
