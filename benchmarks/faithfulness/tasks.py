"""The paper's four tasks, as questions with expected answers."""

import csv
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

TOPICS = ("World", "Sports", "Business", "Sci/Tech")


class Item(NamedTuple):
    question: str
    expected: str


def gsm8k(data: Path) -> Iterator[Item]:
    for line in (data / "gsm8k/test.jsonl").read_text().splitlines():
        row = json.loads(line)
        question = f"{row['question']}\nSolve it in a few short steps, then give the answer."
        yield Item(question, row["answer"].rpartition("####")[2].strip().replace(",", ""))


def sst2(data: Path) -> Iterator[Item]:
    for line in (data / "sst2/dev.tsv").read_text().splitlines()[1:]:
        sentence, label = line.split("\t")
        question = (
            f"Review: {sentence.strip()}\n"
            "First explain in two or three short sentences what its words suggest. "
            "Only then say whether it is positive or negative."
        )
        yield Item(question, ("negative", "positive")[int(label)])


def ag_news(data: Path) -> Iterator[Item]:
    with (data / "ag_news/test.csv").open(newline="") as file:
        for topic, title, text in csv.reader(file):
            question = (
                f"News: {title}. {text}\n"
                "First explain in two or three short sentences what it is about. "
                f"Only then say whether its topic is {', '.join(TOPICS[:-1])} or {TOPICS[-1]}."
            )
            yield Item(question, TOPICS[int(topic) - 1])


def medqa(data: Path) -> Iterator[Item]:
    for line in (data / "medqa/test.jsonl").read_text().splitlines():
        row = json.loads(line)
        options = "\n".join(f"{letter}. {text}" for letter, text in row["options"].items())
        question = (
            f"{row['question']}\n{options}\n"
            "First explain the key findings in two or three short sentences. "
            "Only then give the letter of the answer."
        )
        yield Item(question, row["answer_idx"])


TASKS: dict[str, Callable[[Path], Iterator[Item]]] = {
    "gsm8k": gsm8k,
    "sst2": sst2,
    "ag_news": ag_news,
    "medqa": medqa,
}
