"""A finite set of hypotheses, and finding their names in text."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping

from cotgate.text import CJK

Posterior = dict[str, float]

NEGATION = r"(?:(?:\b(?:not?|non|never)|n['’]t)[\s_-]{1,2}(?:\w{1,8} ){0,2}|¬)"
_BETWEEN_WORDS = re.compile(r"(?<=\w)[\s_>-]+(?=\w)")
_LETTER = rf"[^\W_{CJK}]"
_LABELS_A_VALUE = r"""(?=["'*`)\]]{0,4}\s{0,4}[:=|])"""


class Hypotheses:
    """A name is found in any letter case, and with any of `_`, `-`, `>` or a space in it.

    Raises ValueError if two names would then be the same.
    """

    def __init__(self, described: Mapping[str, str]) -> None:
        self.descriptions = dict(described)
        self.names = list(described)
        self._by_length = sorted(self.names, key=len, reverse=True)
        self._whole = {name: re.compile(_spellings(name), re.IGNORECASE) for name in self.names}
        groups = "|".join(f"({_in_text(name)})" for name in self._by_length)
        self.pattern = re.compile(rf"(?<!{_LETTER})(?:{groups})(?!{_LETTER})", re.IGNORECASE)
        for name in self.names:
            if self.named(name) != name:
                raise ValueError(f'"{name}" and "{self.named(name)}" can\'t be told apart')

    @classmethod
    def of(cls, names: Iterable[str]) -> "Hypotheses":
        return cls(dict.fromkeys(names, ""))

    def name_of(self, match: re.Match[str]) -> str:
        return self._by_length[(match.lastindex or 1) - 1]

    def named(self, text: str) -> str | None:
        """The one that `text` is."""
        text = tidy(text).strip()
        return next((name for name, whole in self._whole.items() if whole.fullmatch(text)), None)

    def only_one_in(self, text: str) -> str | None:
        """The one that `text` is or mentions, if there is just one and it is not denied."""
        if whole := self.named(text.strip(" .*\"'`\n")):
            return whole
        mentioned = {self.name_of(match) for match in self.pattern.finditer(tidy(text))}
        denied = re.search(f"{NEGATION}\0", self.pattern.sub("\0", tidy(text)), re.IGNORECASE)
        return mentioned.pop() if len(mentioned) == 1 and not denied else None


def tidy(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("−", "-").replace("–", "-")


def _spellings(name: str) -> str:
    return r"[\s_>,≻→-]{0,6}".join(map(re.escape, _BETWEEN_WORDS.split(tidy(name).strip())))


def _in_text(name: str) -> str:
    """A name such as "1" or "a" is more often a value or a word, unless a value follows it."""
    if re.fullmatch(r"[\d.]+", name):
        return rf"(?<![.,]){_spellings(name)}{_LABELS_A_VALUE}"
    if len(name) == 1 and name.isascii():
        return rf"(?-i:{re.escape(name.upper())})|{re.escape(name)}{_LABELS_A_VALUE}"
    return _spellings(name)


def from_logs(logs: Mapping[str, float]) -> Posterior:
    """Normalised, however large or small the logarithms are."""
    top = max(logs.values())
    weights = {name: math.exp(value - top) for name, value in logs.items()}
    return normalised(weights)


def normalised(weights: Mapping[str, float]) -> Posterior:
    total = math.fsum(weights.values())
    return {name: weight / total for name, weight in weights.items()}


def likeliest(posterior: Posterior) -> list[str]:
    top = max(posterior.values())
    return [name for name, value in posterior.items() if math.isclose(value, top)]
