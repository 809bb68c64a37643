"""What a model that was trained on a template would write after a prompt.

The small model knows no template but its own, and never thinks. So its tokens are chosen for it,
from nothing but the prompt that it really gets. The server still renders, decodes and parses.
"""

import re

from benchmarks.templates.families import Family

THOUGHT = "That settles it."
_LEAST_REPEAT = 10


def next_words(family: Family, prompt: str) -> str:
    said = _own_turn(family, prompt)
    opened, closed = said.rfind(family.opening.strip()), said.rfind(family.closing.strip())
    answer = answer_after(prompt)
    if not said.strip():
        return family.opening + THOUGHT + family.closing + answer
    repeated = _rest_of_repeat(prompt)
    if opened > closed:
        gap = "" if said[-1].isspace() else " "
        return (repeated or gap + THOUGHT) + family.closing + answer
    if repeated:
        return repeated
    begun = said[closed + len(family.closing.strip()) :] if closed >= 0 else said
    return f" {_last_number(prompt)}." if begun.strip() else answer


def answer_after(prompt: str) -> str:
    """The last number that it was shown, so that its answers rest on the trace."""
    return f"The answer is {_last_number(prompt)}."


def _last_number(text: str) -> str:
    return ["0", *re.findall(r"\d+", text)][-1]


def _own_turn(family: Family, prompt: str) -> str:
    """gpt-oss's closing mark holds the mark of a turn, which there begins none."""
    before, opening, after = prompt.rpartition(family.opening)
    hides = bool(opening) and family.turn in family.closing
    hidden = before + opening + after.replace(family.closing, " " * len(family.closing), hides)
    start = hidden.rfind(family.turn)
    return prompt[start + len(family.turn) :] if start >= 0 else ""


def _rest_of_repeat(prompt: str) -> str:
    """If the prompt stops within a phrase that it has had before, the rest of that phrase."""
    end = prompt[-_LEAST_REPEAT:]
    found = end[-1].isalpha() and re.search(re.escape(end) + r"([^.\n<]+\.)", prompt)
    return found[1] if found else ""
