"""What the three recipes for language models share: check, split, measure, train, measure."""

import contextlib
import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from cotgate import BadRow
from cotgate.text import Json
from cotgate_plugins.train import report, rows
from cotgate_plugins.train.engine import language
from cotgate_plugins.train.engine.chat import Chat, Encoded, Written
from cotgate_plugins.train.examples import Example
from cotgate_plugins.train.folder import Folder, opened
from cotgate_plugins.train.job import Job
from cotgate_plugins.train.report import Scores
from cotgate_plugins.train.settings import LanguageSettings
from cotgate_plugins.train.terminal import log

Score = Callable[[Example, Written], Scores]


@dataclass
class Experiment:
    settings: LanguageSettings
    folder: Folder
    chat: Chat
    training_rows: list[Encoded]
    measured: list[Encoded]
    score: Score

    def __post_init__(self) -> None:
        self._results: dict[str, Json] = {}

    @property
    def reply_tokens(self) -> int:
        longest = max(len(row.completion) for row in self.training_rows + self.measured)
        return self.settings.reply_tokens or longest

    def measure(self, title: str, model: str | Path) -> None:
        self._results[title] = self.folder.once(title, lambda: self._measure(title, str(model)))

    def fine_tune(self, base: str, out: Path) -> None:
        checkpoints = self.folder.checkpoints("SFT")
        self.folder.once(
            "SFT",
            lambda: language.fine_tune(
                base, self.chat, self.training_rows, self.settings, checkpoints, out
            ),
        )

    def publish(self, config: str) -> None:
        columns = {title: result["measures"] for title, result in self._results.items()}
        replies = {title: result["replies"] for title, result in self._results.items()}
        report.publish(self.folder, columns, config, {"replies": replies})

    def _measure(self, title: str, model: str) -> Json:
        log(f"{title}: measuring {len(self.measured):,} held-out rows")
        tried = language.attempt(model, self.chat, self.measured, self.reply_tokens)
        scored, replies = [], []
        for row, (written, loss) in zip(self.measured, tried, strict=True):
            scores = {**self.score(row.example, written), "Loss a token": loss}
            scored.append((row.group, scores))
            replies.append({"place": row.example.place, **written._asdict(), "scores": scores})
        return {"measures": report.summary(scored), "replies": replies}


@contextlib.contextmanager
def experiment(
    job: Job,
    settings: LanguageSettings,
    examples: Iterable[Example | BadRow],
    score: Score,
    *,
    group: Callable[[Example], str] = lambda example: example.dialogue,
    target: Callable[[Example], str] = lambda example: example.completion,
    template_options: Json | None = None,
) -> Iterator[Experiment]:
    """`target` is the text to learn. No weights are loaded until all bad rows have been named."""
    sound = rows.usable(job.data, examples)
    chat = Chat(job.base, settings.max_length, template_options or {})
    encoded = rows.usable(
        job.data, rows.each(lambda row: chat.encode(row, target(row), group(row)), sound)
    )
    training_rows, held = rows.split(
        encoded, lambda row: row.group, settings.held_out, settings.seed
    )
    measured = random.Random(settings.seed).sample(held, min(len(held), settings.measured))
    with opened(job, settings, [replace(example, place="") for example in sound]) as folder:
        log(f"Training on {len(training_rows):,} rows, with {len(held):,} held out.")
        yield Experiment(settings, folder, chat, training_rows, measured, score)
