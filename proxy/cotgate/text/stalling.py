"""Public sentences that only play for time."""

import re

from cotgate.text.filler import is_filler
from cotgate.text.numbers import find_numbers

_LONGEST = 200
_STEERS = re.compile(r"(?i)\b(?:let|ok|okay|alright|hmm?|well|i will|i need|i.ll)\b|嗯|好的")
# Words that steer a trace can also be a whole answer, as in "Okay, it is A".
_ASSERTS = re.compile(r"(?i)\b(?:is|(?:it|that|this)['’]s|(?<!all )right|good|sense|a(?!\s+\w))\b")
_PLANS = re.compile(r"(?i)\b(?:let|i will|i need|i.ll)\b[^,;:.—]*")
_STALLING = re.compile(
    r"\W*(?:(?:sure|ok(?:ay)?|certainly|of course|great|so|now|i(?: a|['’])m"
    r"|still|please|just)\W*)*"
    r"(?:(?:working|thinking|checking|looking|calculating)(?: (?:on|about|at|into))?"
    r"(?: (?:it|this|that|(?:the|your) (?:question|problem|answer)))?"
    r"|(?:one|a|give me a) (?:moment|second)|hold on|bear with me|almost (?:there|done)"
    r"|(?:good|great) question|(?:i )?hope (?:this|that) helps"
    r"|let me know if you (?:have any|need)(?: \w+){1,3})?(?:\W+(?:please|now))?\W*",
    re.IGNORECASE,
)


def is_stalling(sentence: str) -> bool:
    """Whether a sentence only plays for time, as "Let me think." or "One moment" does.

    Unlike `is_filler`, it is for text that a user sees, where a bare "Yes." is an answer.
    """
    if len(sentence) > _LONGEST or find_numbers(sentence):
        return False
    if _STALLING.fullmatch(sentence):
        return True
    steers = is_filler(sentence) and bool(_STEERS.search(sentence))
    return steers and not _ASSERTS.search(_PLANS.sub("", sentence))
