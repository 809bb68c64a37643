"""The CaSiNo negotiation: two campers split three packs each of food, water and firewood."""

import itertools
import re
from collections.abc import Mapping
from typing import Any

from cotgate.text import Json
from cotgate_plugins.beliefs.hypotheses import Hypotheses

ITEMS = ("Food", "Water", "Firewood")
PACKS = 3
POINTS = (5, 4, 3)
ORDERINGS = {" > ".join(order): order for order in itertools.permutations(ITEMS)}
HYPOTHESES = Hypotheses.of(ORDERINGS)
INTENTS = ("submit", "accept", "reject", "walkaway", "utter")

Split = dict[str, int]
SPLITS: list[Split] = [
    dict(zip(ITEMS, packs, strict=True)) for packs in itertools.product(range(PACKS + 1), repeat=3)
]
_SUBMIT = "Submit-Deal"
_THEIR_OFFER = re.compile(rf"{_SUBMIT}.{{0,200}}?You get (.{{1,100}})", re.IGNORECASE | re.DOTALL)
_COUNT = re.compile(rf"(\d) ({'|'.join(ITEMS)})", re.IGNORECASE)


def points(split: Split, ordering: str) -> int:
    return sum(split[item] * worth for item, worth in zip(ORDERINGS[ordering], POINTS, strict=True))


def remainder(split: Split) -> Split:
    return {item: PACKS - packs for item, packs in split.items()}


def as_split(value: Any) -> Split | None:
    """From an object that gives each item's packs, in any letter case."""
    if not isinstance(value, Mapping):
        return None
    packs = {str(item).strip().title(): str(count) for item, count in value.items()}
    split = {item: int(packs[item]) for item in ITEMS if packs.get(item) in tuple("0123")}
    return split if len(split) == len(packs) == len(ITEMS) else None


def in_words(split: Split) -> str:
    return ", ".join(f"{packs} {item.lower()}" for item, packs in split.items())


def submission(own: Split) -> str:
    return f"{_SUBMIT}: I get {in_words(own)}. You get {in_words(remainder(own))}."


def offer_in(message: str) -> Split | None:
    """What a `submission` leaves for the one who reads it."""
    found = _THEIR_OFFER.search(message[-2000:])
    counts = _COUNT.findall(found[1])[: len(ITEMS)] if found else []
    return as_split({item: count for count, item in counts})


def ordering_of(dialogue: Json, role: str) -> str:
    """In a row of the CaSiNo corpus."""
    ranked = dialogue["participant_info"][role]["value2issue"]
    name = " > ".join(ranked[rank] for rank in ("High", "Medium", "Low"))
    if name not in ORDERINGS:
        raise ValueError(name)
    return name


def messages_of(dialogue: Json, role: str) -> list[Json]:
    """A row of the corpus as `role` sees it: the other camper is the user."""
    messages = []
    for turn in dialogue["chat_logs"]:
        own = as_split(turn["task_data"].get("issue2youget")) if turn["text"] == _SUBMIT else None
        text = submission(own) if own else str(turn["text"])
        messages.append({"role": "assistant" if turn["id"] == role else "user", "content": text})
    return messages
