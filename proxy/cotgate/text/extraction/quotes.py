"""Finding a judge's quote in the text that it is said to be from."""

import re

from cotgate.text.extraction.sentences import Sentence, sentences_of

# What a judge adds or drops without changing the words.
_LOOSE = r"\s*_`\"'“”‘’«»„「」"
_PIECE = re.compile(rf"[^{_LOOSE}]")
_LONGEST_QUOTE = 2000


def quoted_sentences(quote: str, text: str) -> list[Sentence]:
    """The sentences of `text` in which the quote last stands; empty if it is not there.

    Use it to verify a judge's quote. Case, white space, quotation marks and Markdown emphasis are
    ignored. The sentences are given whole, because a quote may begin just after a "not".
    """
    wanted = "".join(_PIECE.findall(quote[:_LONGEST_QUOTE])).strip(".。…").casefold()
    kept = [(found.start(), c) for found in _PIECE.finditer(text) for c in found[0].casefold()]
    place = "".join(character for _, character in kept).rfind(wanted) if wanted else -1
    if place < 0:
        return []
    start, last = kept[place][0], kept[place + len(wanted) - 1][0]
    if re.match(r"[A-Za-z0-9]{2}", text[max(0, start - 1) : start + 1]):
        return []
    return [each for each in sentences_of(text) if each.end > start and each.start <= last]
