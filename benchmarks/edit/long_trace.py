"""How long a diff of a long trace takes, and how long it holds up the event loop.

FILE is JSON Lines of real traces, each in a field named `response`.
"""

import argparse
import asyncio
import json
import random
import statistics
import time
from pathlib import Path

from cotgate_plugins.edit.diff import diff
from cotgate_plugins.edit.drafts import tidy

ROUNDS = 5


def cases(trace: str) -> dict[str, tuple[str, str]]:
    words, generator = trace.split(" "), random.Random(0)

    def changed(count: int) -> str:
        places = set(generator.sample(range(len(words)), count))
        return " ".join("mended" if place in places else word for place, word in enumerate(words))

    repeated = "a " * (len(trace) // 2)
    return {
        "1 word changed": (trace, changed(1)),
        "1,000 words changed": (trace, changed(1000)),
        "all words shuffled": (trace, " ".join(generator.sample(words, len(words)))),
        "one word repeated": (f"b {repeated} b", f"c {repeated[:-1000]} c"),
    }


async def measure(original: str, edited: str) -> tuple[float, float]:
    """Seconds in all, and the longest that another task had to wait."""
    started, longest = time.perf_counter(), 0.0
    work = asyncio.create_task(asyncio.to_thread(diff, tidy(original), tidy(edited)))
    while not work.done():
        before = time.perf_counter()
        await asyncio.wait([work], timeout=0.001)
        longest = max(longest, time.perf_counter() - before)
    return time.perf_counter() - started, longest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--characters", type=int, default=200_000)
    options = parser.parse_args()
    traces = [json.loads(line)["response"] for line in options.file.read_text().splitlines()]
    print(f"| Median and range of {ROUNDS} | Seconds | Longest wait, ms |\n|---|---|---|")
    for name, texts in cases("\n\n".join(traces)[: options.characters]).items():
        seconds, waits = zip(*(asyncio.run(measure(*texts)) for _ in range(ROUNDS)), strict=True)
        print(f"| {name} | {spread(seconds, 1, 2)} | {spread(waits, 1000, 0)} |")


def spread(values: tuple[float, ...], scale: int, digits: int) -> str:
    low, middle, high = (f"{f(values) * scale:.{digits}f}" for f in (min, statistics.median, max))
    return f"{middle} ({low} to {high})"


if __name__ == "__main__":
    main()
