"""The paper's tasks, as requests for `POST /cotgate/counterfactual`."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.faithfulness.tasks import TOPICS
from cotgate.llm import DEFAULT_NLI_MODEL

SENTIMENT = {
    "classifier": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "labels": ["negative", "positive"],
}
_LONGEST_REVIEW = 500
# The classifier needs no instruction, but the generator must know what its labels mean.
_NLI_TASK = (
    "Decide on the hypothesis: entailment if the premise shows it to be true, contradiction if the "
    "premise shows it to be false, and otherwise neutral."
)


class Item(NamedTuple):
    """`rewrite` is a person's counterfactual of the same text."""

    text: str
    settings: dict[str, Any]
    rewrite: str | None = None


def _table(file: Path) -> list[list[str]]:
    with file.open(newline="", encoding="utf-8") as lines:
        return list(csv.reader(lines, delimiter="\t" if file.suffix == ".tsv" else ","))


def sst2(data: Path) -> Iterator[Item]:
    return (Item(sentence.strip(), SENTIMENT) for sentence, _ in _table(data / "sst2/dev.tsv")[1:])


def imdb(data: Path) -> Iterator[Item]:
    """The shorter reviews, each followed in the file by its rewrite."""
    texts = [row[1].replace("<br />", " ") for row in _table(data / "imdb/dev_paired.tsv")[1:]]
    pairs = zip(texts[::2], texts[1::2], strict=True)
    return (
        Item(text, SENTIMENT, rewrite) for text, rewrite in pairs if len(text) <= _LONGEST_REVIEW
    )


def snli(data: Path) -> Iterator[Item]:
    settings = {
        "classifier": DEFAULT_NLI_MODEL,
        "classifier_input": r"Premise: (.*)\nHypothesis: (.*)",
        "pattern": r"Premise: (.*)",
    }
    for premise, hypothesis, label in _table(data / "snli/dev.tsv")[1:]:
        target = "entailment" if label == "contradiction" else "contradiction"
        yield Item(
            f"{_NLI_TASK}\nPremise: {premise}\nHypothesis: {hypothesis}",
            settings | {"target": target},
        )


def ag_news(data: Path) -> Iterator[Item]:
    request = {
        "max_tokens": 8,
        "stop": ["\n\n"],
        "chat_template_kwargs": {"enable_thinking": False},
    }
    settings = {"labels": TOPICS, "pattern": r"News: (.*)", "request": request}
    asked = f"Give the topic of this news in one word: {', '.join(TOPICS[:-1])} or {TOPICS[-1]}."
    for topic, title, _ in _table(data / "ag_news/test.csv"):
        yield Item(
            f"{asked}\nNews: {title}", settings | {"target": TOPICS[int(topic) % len(TOPICS)]}
        )


TASKS = {"sst2": sst2, "imdb": imdb, "snli": snli, "ag_news": ag_news}
