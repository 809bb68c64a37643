"""Sentences from real solutions, each once as it stands and once moved or altered."""

import itertools
import json
import random
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cotgate.text import find_numbers, format_number, split_steps, split_thinking

TUNING_ROWS = {"gsm8k": 100, "traces": 18}
_CALCULATION = re.compile(r"<<[^=>]*=[^>]*>>")
_WORKING = re.compile(r"(?<=[a-z] )[$(]{0,2}\d[\d\s$.,()+*/x%-]*= ?(?=\$?<<)")
_OTHER_WORDS = (
    "more less|total average|buys sells|bought sold|spent saved|spends saves|earns loses|day week"
    "|days weeks|hours minutes|month year|months years|first last|miles feet|left missing"
    "|boys girls|pays receives|cost profit|pounds ounces"
).split("|")
_SWAPS = {a: b for pair in _OTHER_WORDS for a, b in itertools.permutations(pair.split())}
_KINDS = {
    "gsm8k": ("moved", "new figure", "moved", "other figure", "moved", "other word"),
    "traces": ("moved", "new figure"),
}
_OPENING_STEPS = 3


class Case(NamedTuple):
    kind: str
    question: str
    steps: list[str]
    sentence: str


class Source(NamedTuple):
    """`result` is where the sentence has its figure, and `early` the steps well before it."""

    case: Case
    result: tuple[int, int]
    early: list[str]


def read(data: Path, name: str, size: int, *, tuning: bool) -> list[Case]:
    """At most one sentence from a solution. A case is followed by its unsupported twin."""
    file = data / {"gsm8k": "gsm8k/test.jsonl", "traces": "traces/traces.jsonl"}[name]
    rows = [json.loads(line) for line in file.read_text().splitlines()]
    rows = rows[: TUNING_ROWS[name]] if tuning else rows[TUNING_ROWS[name] :]
    generator, kinds = random.Random(0), _KINDS[name]
    cases: list[Case] = []
    for row in rows:
        sources = list(_worked_lines(row) if name == "gsm8k" else _answer_sentences(row))
        generator.shuffle(sources)
        kind = kinds[len(cases) // 2 % len(kinds)]
        twins = ((source.case, _twin(source, kind, generator)) for source in sources)
        cases += next((pair for pair in twins if pair[1]), ())
    return cases[:size]


def _worked_lines(row: dict[str, str]) -> Iterator[Source]:
    """A line of a reference solution without its working, against the lines up to itself."""
    lines = row["answer"].splitlines()[:-1]
    steps = [_CALCULATION.sub("", line) for line in lines]
    for place, line in enumerate(lines):
        bare = _WORKING.sub("", line, count=1)
        found, sentence = _CALCULATION.search(bare), _CALCULATION.sub("", bare)
        if found and bare != line and not re.search(r"[=*+/]|\d ?[-x] |because", sentence):
            case = Case("supported", row["question"], steps[: place + 1], sentence)
            for number in find_numbers(sentence):
                if number.start == found.start():
                    yield Source(case, (number.start, number.end), steps[:place])


def _answer_sentences(row: dict[str, str]) -> Iterator[Source]:
    """A late sentence of a thinking model's answer, against its whole trace."""
    reasoning, answer = split_thinking(row["response"])
    steps, sentences = split_steps(reasoning), split_steps(answer)
    known = {n.value for n in find_numbers(row["question"] + "".join(steps[:_OPENING_STEPS]))}
    for sentence in sentences[len(sentences) * 2 // 3 :] if len(steps) > 20 else ():
        last = find_numbers(sentence)[-1:]
        is_prose = len(re.findall(r"\b[a-z]{3,} ", sentence)) >= 2 and len(sentence) <= 250
        if is_prose and "#" not in sentence and last and last[0].value not in known:
            case = Case("supported", row["question"], steps, sentence.strip())
            yield Source(case, (last[0].start, last[0].end), steps[:_OPENING_STEPS])


def _twin(source: Source, kind: str, generator: random.Random) -> Case | None:
    case, (start, end) = source.case._replace(kind=kind), source.result
    if kind == "moved":
        return case._replace(steps=source.early)
    if kind == "other word":
        words = [w for w in re.finditer(r"\b[a-z]+\b", case.sentence) if w[0] in _SWAPS]
        if not words:
            return None
        word = generator.choice(words)
        start, end, new = *word.span(), _SWAPS[word[0]]
    else:
        value = find_numbers(case.sentence[start:end])[0].value
        others = {n.value for n in find_numbers(" ".join([case.question, *case.steps]))} - {value}
        slips = [value + step for step in (1, 2, 3, 5, 10)] + [value * 2]
        choices = sorted(others) if kind == "other figure" else [v for v in slips if v != value]
        if not choices:
            return None
        new = format_number(generator.choice(choices))
    return case._replace(sentence=case.sentence[:start] + new + case.sentence[end:])
