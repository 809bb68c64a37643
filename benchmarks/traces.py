"""Do real traces split into reasoning and answer alike, whole and in random chunks, in linear time?

FILE is JSON Lines with a model's raw output in `response`.
"""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from cotgate.core.events import Frame, ReasoningMode
from cotgate.core.reply import ReplyBuilder
from cotgate.protocols.chat.decode import ChatDecoder
from cotgate.testing import random_split
from cotgate.text import split_steps


def split(pieces: Sequence[str], mode: ReasoningMode) -> tuple[str, str]:
    """Reasoning and answer, by the gateway's own path from chunks to a reply."""
    decoder = ChatDecoder(mode, streamed=True)
    builder = ReplyBuilder(sys.maxsize, mode)
    for piece in pieces:
        data = {"choices": [{"index": 0, "delta": {"content": piece}}]}
        for event in decoder.feed(Frame(b""), data):
            builder.add(event)
    for event in decoder.flush():
        builder.add(event)
    choice = builder.build().first
    return choice.reasoning, choice.text


def expected(text: str, mode: ReasoningMode) -> tuple[str, str]:
    reasoning, closed, answer = text.removeprefix("<think>").partition("</think>")
    untagged = mode == "auto" and not closed and not text.startswith("<think>")
    return ("", text) if untagged else (reasoning, answer)


def growth(work: Callable[[str], object], text: str) -> float:
    """Time for a character at 16 times the length, over that at once the length. 1 is linear."""

    def seconds(sample: str) -> float:
        began = time.process_time()
        work(sample)
        return time.process_time() - began

    return statistics.median(seconds(text * 16) / (16 * seconds(text)) for _ in range(5))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--chunkings", type=int, default=3)
    options = parser.parse_args()
    with options.file.open(encoding="utf-8") as lines:
        traces = [json.loads(line)["response"] for line in lines if line.strip()]
    wrong = 0
    for mode in ("auto", "open_tags"):
        right = sum(
            all(
                split(pieces, mode) == expected(text, mode)
                for pieces in [[text], *(random_split(text, n) for n in range(options.chunkings))]
            )
            for text in traces
        )
        wrong += len(traces) - right
        print(f"{mode}: {right} of {len(traces)} split rightly, whole and in every chunking")
    thoughts = [split([text], "open_tags")[0] for text in traces]
    counts = [len(split_steps(thought)) for thought in thoughts]
    tenths = statistics.quantiles(counts, n=10)
    print(f"Steps: median {tenths[4]:.0f}, 90th percentile {tenths[8]:.0f}")
    longest = max(thoughts, key=len)
    tags = growth(lambda text: split(random_split(f"<think>{text}</think>.", 0), "auto"), longest)
    print(f"Time a character at 16x the longest trace: tags {tags:.2f}x, ", end="")
    print(f"steps {growth(split_steps, longest):.2f}x")
    sys.exit(1 if wrong else 0)


if __name__ == "__main__":
    main()
