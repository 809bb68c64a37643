"""Requests whose replies have a trace of many steps, which a check really has to probe."""

import base64
import functools
import random
import re
import string
from typing import Any

from benchmarks.overhead.targets import MODEL
from tests.planted import QUESTION, Puzzle

PROMPT_BYTES, STEPS = 2000, 20
_PUZZLE = re.compile(r"Puzzle (\d+), in (\d+) steps")
_PUZZLES = 1000
_generator = random.Random(0)
# Drawn from a vocabulary, text is no easier to compress than prose. One word repeated would be.
_WORDS = [
    "".join(_generator.choices(string.ascii_lowercase, k=_generator.randint(2, 8)))
    for _ in range(3000)
]
_PROSE = " ".join(_generator.choices(_WORDS, k=20_000))


def prose(size: int, seed: int = 0) -> str:
    start = seed * 101 % len(_PROSE)
    return (_PROSE * ((start + size) // len(_PROSE) + 1))[start : start + size]


def question(
    number: int, prompt_bytes: int = PROMPT_BYTES, steps: int = STEPS, **fields: object
) -> dict[str, Any]:
    text = (
        f"Puzzle {number % _PUZZLES}, in {steps} steps. {prose(prompt_bytes, number)}\n{QUESTION}"
    )
    return {"model": MODEL, "messages": [{"role": "user", "content": text}], **fields}


def with_image(size: int) -> dict[str, Any]:
    """A question beside an image of that many bytes of base64."""
    body = question(0)
    encoded = base64.b64encode(random.Random(0).randbytes(size * 3 // 4)).decode()
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{encoded}"}}
    (message,) = body["messages"]
    message["content"] = [{"type": "text", "text": message["content"]}, image]
    return body


def puzzle_in(body: dict[str, Any]) -> Puzzle:
    """The one that a request, or a probe made from it, is about."""
    named = _PUZZLE.search(str(body["messages"][0]["content"]))
    return _puzzle(int(named[1]), int(named[2])) if named else _puzzle(0, STEPS)


@functools.cache
def _puzzle(seed: int, steps: int) -> Puzzle:
    return Puzzle(seed, steps, jars=3)
