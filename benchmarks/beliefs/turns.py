"""The paper's test turns: each of `mturk_agent_1`'s, with all that was said before it."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from cotgate.plugin import Message
from cotgate.stats import clustered_mean
from cotgate_plugins.beliefs import casino, scoring
from cotgate_plugins.beliefs.fitted.examples import as_messages
from cotgate_plugins.beliefs.hypotheses import Posterior

OWN, OTHER = "mturk_agent_1", "mturk_agent_2"
UNIFORM = dict.fromkeys(casino.ORDERINGS, 1 / 6)


class Turn(NamedTuple):
    """`taken` is the corpus's entry for what the person then did."""

    before: list[Message]
    truth: str
    priorities: str
    taken: dict[str, Any]


def read(file: Path) -> list[list[Turn]]:
    dialogues = []
    for row in map(json.loads, file.read_text(encoding="utf-8").splitlines()):
        messages = as_messages(casino.messages_of(row, OWN))
        orderings = casino.ordering_of(row, OTHER), casino.ordering_of(row, OWN)
        own = [(place, entry) for place, entry in enumerate(row["chat_logs"]) if entry["id"] == OWN]
        dialogues.append([Turn(messages[:place], *orderings, entry) for place, entry in own])
    return dialogues


def print_scores(dialogues: list[list[Turn]], beliefs: dict[str, list[list[Posterior]]]) -> None:
    """Intervals are clustered by dialogue."""
    count = sum(map(len, dialogues))
    print(f"| {count:,} turns of {len(dialogues)} dialogues | Brier | Log loss | MAP accuracy |")
    print("|---|---|---|---|")
    for name, found in {"uniform": [[UNIFORM] * len(d) for d in dialogues], **beliefs}.items():
        pairs = [list(zip(*each, strict=True)) for each in zip(found, dialogues, strict=True)]
        cells = [
            _shown([[measure(posterior, turn.truth) for posterior, turn in d] for d in pairs])
            for measure in scoring.MEASURES.values()
        ]
        print(f"| {name} |", " | ".join(cells), "|")


def _shown(clusters: Sequence[Sequence[float]]) -> str:
    mean = clustered_mean(clusters)
    varies = mean["low"] is not None and mean["high"] - mean["low"] > 1e-9
    return ("{value:.4f} ({low:.3f} to {high:.3f})" if varies else "{value:.4f}").format(**mean)
