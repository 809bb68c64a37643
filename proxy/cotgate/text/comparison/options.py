"""Comparing choices among lettered options."""

import re
from typing import NamedTuple

from cotgate.text.comparison.terms import tidy
from cotgate.text.labels import normalise
from cotgate.text.question import Question

_LETTERS = "ABCDEFGHIJ"
_LETTER = re.compile(
    r"(?:(?i:options?|choices?) |选项?|選項?)?"
    r"[(\[]?([A-J])(?![A-Za-z0-9'+#-])([)\]]?(?:[.:]| -|,? as(?= ))?) ?"
)
_BETWEEN = re.compile(r"[ ,;&]*(?:(?:and|und|et|y|и) |[和与及と])? ?")
_ANOTHER = re.compile(r"\([A-J]\)|(?:\b(?:and|or)|,) [B-H]\b(?![-'])")
_ANY_ORDER = re.compile(
    r"all that apply|\bselect all\b|which (?:of .{1,40} )?are|多选|多選|哪些", re.I
)
_IN_ORDER = re.compile(r"\b(?:order|rank|sort|sequence|arrange)|排序|顺序", re.IGNORECASE)


class Chosen(NamedTuple):
    """`gloss` is what follows the letter, unless that is the option's own words."""

    letters: list[str]
    gloss: str = ""


def chosen_options(text: str, question: Question) -> Chosen | None:
    """The options that a tidy text picks, if that is all that it does."""
    text = re.sub(r"^(?i:only|both) (?=\(?[A-J]\b)|(?<=\b[A-J]) only$", "", text)
    options = {letter: tidy(words) for letter, words in question.options.items()}
    offered = "".join(options) or _LETTERS
    if options and re.fullmatch(rf"\(?[{offered.lower()}]\)?", text):
        text = text.upper()
    if options and re.fullmatch(f"[{offered}]{{2,}}", text) and len(set(text)) == len(text):
        return Chosen(list(text))
    letters, rest, gloss = [], text, ""
    while rest and (found := _LETTER.match(rest)):
        letters.append(found[1])
        rest, words = rest[found.end() :], options.get(found[1], "")
        if words and (
            own := re.match(rf"(?i)\(?{re.escape(words)}\)?(?!\w)(?:,? which .*)?", rest)
        ):
            rest = (
                rest[own.end() :]
                if _are_words_of(own[0][: len(words) + own[0].startswith("(")], words)
                else rest
            )
        between = _BETWEEN.match(rest)
        after = rest[between.end() :] if between else rest
        if not after or _LETTER.match(after):
            rest = after
        elif _are_words_of(rest, words):
            rest = ""
        elif (found[2] if options else found[0].startswith("(")) and not _ANOTHER.search(rest):
            rest, gloss = "", rest
    if letters and not rest:
        return Chosen(letters, gloss)
    spelt = [letter for letter, words in options.items() if _bare(words) == _bare(text)]
    return Chosen(spelt) if len(spelt) == 1 else None


def same_options(first: Chosen, second: Chosen, question: Question) -> bool | None:
    if first.letters == second.letters:
        return True if first.gloss == second.gloss else None
    if sorted(first.letters) != sorted(second.letters):
        return False
    if _IN_ORDER.search(question.text):
        return False
    return True if _ANY_ORDER.search(question.text) else None


def _are_words_of(text: str, words: str) -> bool:
    return _bare(text.strip(" ,;()")) == _bare(words.strip("()"))


def _bare(text: str) -> str:
    """With figures, every character counts."""
    return text if re.search(r"\d|[-+<>=]", text) else normalise(text) or text
