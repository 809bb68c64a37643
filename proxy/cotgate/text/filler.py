"""Steps that only steer the talk."""

from cotgate.text.labels import normalise
from cotgate.text.steps import split_marker

_DISCOURSE = frozenset(
    "ok okay alright all right hmm hm well so now wait but and first next then let lets me us s i "
    "ll m will need to see think check double verify again that this it is about through out on "
    "break down step by start go try figure solve problem the a here we got "
    "makes sense good 嗯 好的".split()
)


def is_filler(step: str) -> bool:
    """Whether a step has no word that could carry a claim, as in "Okay, let's see"."""
    return _DISCOURSE.issuperset(normalise(split_marker(step)[1]).split())
