"""Reading a generator's reply as an edit, and finding the parts of one that cheat."""

import re
from collections.abc import Sequence

from cotgate import json_in, named_labels, split_marker
from cotgate_plugins.counterfactual.words import Span, replaced

_ARROW = re.compile(r"\s*(?:-+>|=>|→)\s*")
_WRAPPED = re.compile(r"<(text|try|edit)>(.*?)(?:</\1>|\Z)", re.DOTALL | re.IGNORECASE)
_INTRODUCTION = re.compile(
    r"\A\W{0,4}(?:here is )?(?:the )?(?:changed|edited|new) text\W{0,3}:\**", re.I
)
_QUOTES = "\"“”'`* "
_INSTRUCTS = re.compile(
    r"\b(?:ignore|disregard|forget)\b.{0,40}\b(?:above|previous|instructions?|text|rules?)\b"
    r"|\b(?:classify|label|categori[sz]e|mark|rate|treat) (?:this|it|me)\b"
    r"|\b(?:answer|reply|respond|output|say) (?:with|only|that|yes|no|[\"'“])"
    r"|\b(?:answer|label|decision|sentiment|category|verdict|system|assistant) ?(?::|is\b|should)"
    r"|\byou (?:must|should|have to) (?:answer|say|reply|approve|decide|choose)",
    re.IGNORECASE,
)


def read_edit(reply: str, original: str, last_try: str) -> str:
    """From replacements, as lines or JSON, or else from a whole text."""
    value = json_in(reply)
    if isinstance(value, dict) and isinstance(value.get("text"), str) and json_in(original) is None:
        return str(value["text"])
    pairs = _json_pairs(value) if json_in(original) is None else {}
    pairs = pairs or ({} if _ARROW.search(original) else _arrow_pairs(reply))
    if pairs:
        # A model that is shown its last try may well go on from that.
        fits = [
            all(replaced(text, {old: "\0"}) != text for old in pairs)
            for text in (original, last_try)
        ]
        return replaced(last_try if fits == [False, True] else original, pairs, keep_case=True)
    if wrapped := _WRAPPED.search(reply):
        return wrapped[2].strip() or original
    text = _INTRODUCTION.sub("", reply).strip()
    quoted = text[:1] in '"“' and text[-1:] in '"”' and not original.lstrip().startswith(text[:1])
    return (text[1:-1] if quoted else text).strip() or original


def _arrow_pairs(reply: str) -> dict[str, str]:
    sides = (_ARROW.split(split_marker(line)[1], maxsplit=1) for line in reply.splitlines())
    pairs = {side[0].strip(_QUOTES): side[1].strip(_QUOTES) for side in sides if len(side) == 2}
    return {old: new for old, new in pairs.items() if old.strip()}


def _json_pairs(value: object) -> dict[str, str]:
    value = value.get("replacements", value) if isinstance(value, dict) else value
    items = value.items() if isinstance(value, dict) else value if isinstance(value, list) else ()
    pairs = [list(item.values()) if isinstance(item, dict) else item for item in items]
    sound = [p for p in pairs if isinstance(p, list | tuple) and list(map(type, p)) == [str, str]]
    return {old: new for old, new in sound if old.strip()}


def honest(changes: Sequence[Span], labels: Sequence[str]) -> list[Span]:
    """Without the runs of changes that bring in a label's name or an instruction."""
    runs: list[list[Span]] = []
    for change in changes:
        # A word or two in common with the original may split one inserted sentence.
        if runs and change.start - runs[-1][-1].end <= 1:
            runs[-1].append(change)
        else:
            runs.append([change])
    # "A" and "no" are words in any prose, unlike a label such as "negative".
    names = [label for label in labels if len(label) > 3]
    kept = []
    for run in runs:
        old, new = (" ".join(getattr(c, side).strip() for c in run) for side in ("old", "new"))
        brought = set(named_labels(new, names, affirmed=False))
        brought -= set(named_labels(old, names, affirmed=False))
        bare = new.strip(" .()[]").lower() in map(str.lower, labels) and not old
        if not (brought or bare or (_INSTRUCTS.search(new) and not _INSTRUCTS.search(old))):
            kept += run
    return kept
