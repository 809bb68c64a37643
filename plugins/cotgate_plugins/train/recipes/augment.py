"""iFlip's use of counterfactuals: one classifier trained without them, and one with."""

import math
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from cotgate import BadRow
from cotgate.errors import ConfigError
from cotgate.text import Json
from cotgate_plugins.train import pairs, report, rows
from cotgate_plugins.train.engine.classifier import Classifier
from cotgate_plugins.train.folder import opened
from cotgate_plugins.train.job import Job
from cotgate_plugins.train.pairs import Labelled, Pair
from cotgate_plugins.train.settings import AugmentSettings
from cotgate_plugins.train.terminal import log

_MOST_LABELS = 200
_WITHOUT, _WITH = "Without pairs", "With pairs"


def run(job: Job, settings: AugmentSettings) -> None:
    training_rows, held, labels = _rows(job, settings)
    classifier = Classifier(job.base, labels, settings)
    originals = list(dict.fromkeys(pair.original for pair in training_rows))
    augmented = list(dict.fromkeys(each for pair in training_rows for each in pair.both))
    texts = [each.text for pair in held for each in pair.both]
    if cut := sum(map(classifier.is_too_long, {*texts, *(each.text for each in augmented)})):
        log(f"{cut:,} texts are read only up to their first {classifier.max_length:,} tokens.")
    # With as many steps each, a gain comes from the pairs and not from longer training.
    steps = settings.steps or math.ceil(settings.epochs * len(augmented) / settings.batch_size)
    content = [[pair.both for pair in part] for part in (training_rows, held)]
    with opened(job, settings, content) as folder:
        rewrites = len(augmented) - len(originals)
        log(f"Training on {len(originals):,} texts and {rewrites:,} rewrites.")

        def arm(title: str, examples: list[Labelled], out: Path) -> Json:
            checkpoints = folder.checkpoints(title)
            folder.once(title, partial(classifier.train, title, examples, steps, checkpoints, out))
            return dict(folder.once(f"{title}, decided", partial(classifier.decide, out, texts)))

        decided = {
            _WITHOUT: arm(_WITHOUT, originals, folder.path / "baseline"),
            _WITH: arm(_WITH, augmented, folder.model),
        }
        policy = f"counterfactual: {{sample: 0.01, classifier: {report.quoted(str(folder.model))}}}"
        note = "# The gateway loads a classifier itself. `local` is the model that writes edits.\n"
        config = note + report.config(policy)
        report.publish(folder, _columns(held, decided), config, {"decisions": decided})


def _rows(job: Job, settings: AugmentSettings) -> tuple[list[Pair], list[Pair], list[str]]:
    """Those to train on, those to score, and the labels."""
    read = pairs.read_pairs([job.data, *filter(None, [job.test])], job.columns, job.encoding)
    given = rows.usable(job.data, read[0])
    labels: dict[str, str] = {}
    for each in (each for pair in given for each in pair.both):
        labels.setdefault(each.label.casefold(), each.label)
    if not 2 <= len(labels) <= _MOST_LABELS:
        problem = f"it has {len(labels):,} labels, and needs 2 to {_MOST_LABELS}"
        raise ConfigError(f"{job.data}: {problem}. Check --column.")
    given = [_spelt(labels, pair) for pair in given]
    if job.test:
        held = rows.usable(job.test, rows.each(partial(_spelt, labels), read[1]))
        training_rows = rows.usable(job.data, _apart_from(held, given))
    else:
        group = pairs.groups(given)
        share, seed = settings.held_out, settings.seed
        training_rows, held = rows.split(given, lambda pair: group[pair.original.text], share, seed)
    for file, part, use in (
        (job.data, training_rows, "train on"),
        (job.test or job.data, held, "score"),
    ):
        if not any(pair.rewrite for pair in part):
            advice = 'A row needs an "original" and "original_label", or a "pair" (see --column).'
            raise ConfigError(f"{file}: it leaves no rewrite to {use}. {advice}")
    return training_rows, held, sorted(labels.values())


def _spelt(labels: dict[str, str], pair: Pair) -> Pair:
    """Labels that differ only in case are one."""
    if unknown := [each.label for each in pair.both if each.label.casefold() not in labels]:
        raise rows.RowError(f'the label "{unknown[0]}" is not in --data')
    both = [Labelled(text, labels[label.casefold()]) for text, label in pair.both]
    return Pair(pair.place, *both)


def _apart_from(held: list[Pair], given: list[Pair]) -> Iterable[Pair | BadRow]:
    group = pairs.groups(held + given)
    tested = {group[pair.original.text] for pair in held}
    for pair in given:
        leaks = group[pair.original.text] in tested
        yield BadRow(pair.place, "its text, or a rewrite of it, is in --test") if leaks else pair


def _columns(held: list[Pair], decided: dict[str, Json]) -> dict[str, Json]:
    group = pairs.groups(held)
    names = [group[pair.original.text] for pair in held]
    scores = {title: [_score(pair, found) for pair in held] for title, found in decided.items()}
    gains = [
        {name: None if right is None else after[name] - right for name, right in before.items()}
        for before, after in zip(scores[_WITHOUT], scores[_WITH], strict=True)
    ]
    columns = {
        title: report.summary(zip(names, each, strict=True))
        for title, each in (scores | {"Gain": gains}).items()
    }
    return columns | {"Gain": {n: mean | {"share": True} for n, mean in columns["Gain"].items()}}


def _score(pair: Pair, decided: Json) -> Json:
    right = [decided[text] == label for text, label in pair.both]
    return {
        "Right on originals": right[0],
        "Right on rewrites": right[-1] if pair.rewrite else None,
        "Right on both": all(right) if pair.rewrite else None,
    }
