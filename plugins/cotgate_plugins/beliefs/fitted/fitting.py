"""Fitting a scorer: a conditional logit, tuned and calibrated by cross-validation.

Folds hold whole conversations, since the turns of one share their words and their label.
"""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse, special

from cotgate.plugin import Message
from cotgate_plugins.beliefs.fitted import features
from cotgate_plugins.beliefs.fitted.scorer import Scorer

_FOLDS = 4
_PENALTIES = (1000, 300, 100, 30, 10, 3, 1, 0.3, 0.1)
_ITERATIONS = 40
_MOST_FEATURES = 50_000
_MOST_TURNS = 40
# A few easy rows would else drive the scale up until every posterior is 0 or 1.
_SCALES = (0.05, 2.0)


class Example(NamedTuple):
    """Examples of one `group`, such as the two sides of a dialogue, stay in one fold."""

    messages: Sequence[Message]
    truth: str
    group: int


class Fit(NamedTuple):
    """The figures are of the held-out folds, over every turn."""

    scorer: Scorer
    turns: int
    penalty: float
    scale: float
    brier: float
    accuracy: float


class _Design:
    """A row of `matrix` for each view of each turn."""

    def __init__(self, kind: features.Kind, names: list[str], examples: Sequence[Example]) -> None:
        self.features = _common_features(kind, examples)
        implied = np.array(features.classes(kind, names))
        self.views, self.classes = implied.shape[1], int(implied.max()) + 1
        self._implies = np.eye(self.classes)[implied].reshape(len(names), -1)
        column = {feature: place for place, feature in enumerate(self.features)}
        columns, values, truths, groups = [], [], [], []
        for example in examples:
            turns = features.views_by_turn(kind, example.messages)
            next(turns)
            for _, views in zip(range(_MOST_TURNS), turns, strict=False):
                for view in views:
                    known = [feature for feature in view if feature in column]
                    columns.append(np.array([column[f] for f in known], np.int32))
                    values.append(np.array([view[f] for f in known], np.float32))
                truths.append(names.index(example.truth))
                groups.append(example.group)
        starts = np.cumsum([0, *map(len, columns)])
        parts = np.concatenate(values), np.concatenate(columns), starts
        self.matrix = sparse.csr_array(parts, shape=(len(columns), len(column)))
        self.truths = np.array(truths)
        order = sorted(set(groups))
        random.Random(0).shuffle(order)
        fold_of = {group: place % _FOLDS for place, group in enumerate(order)}
        self.folds = np.array([fold_of[group] for group in groups])

    def logits(self, matrix: Any, weights: Any) -> Any:
        return (matrix @ weights).reshape(-1, self.views * self.classes) @ self._implies.T

    def rows(self, turns: Any) -> Any:
        return self.matrix[np.repeat(turns, self.views)]

    def solve(self, turns: Any, penalty: float) -> Any:
        matrix, wanted = self.rows(turns), np.eye(len(self._implies))[self.truths[turns]]

        def loss(flat: Any) -> tuple[float, Any]:
            logs = special.log_softmax(self.logits(matrix, flat.reshape(-1, self.classes)), axis=1)
            errors = ((np.exp(logs) - wanted) @ self._implies).reshape(-1, self.classes)
            total = -(logs * wanted).sum() + penalty / 2 * (flat * flat).sum()
            return total, (matrix.T @ errors).ravel() + penalty * flat

        start, limit = np.zeros(len(self.features) * self.classes), {"maxiter": _ITERATIONS}
        found = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=limit)
        return found.x.reshape(-1, self.classes)

    def held_out(self, penalty: float) -> Any:
        logits = np.zeros((len(self.truths), len(self._implies)))
        for fold in range(_FOLDS):
            own = self.folds == fold
            logits[own] = self.logits(self.rows(own), self.solve(~own, penalty))
        return logits

    def log_loss(self, logits: Any) -> float:
        logs = special.log_softmax(logits, axis=1)
        return float(-logs[np.arange(len(logs)), self.truths].mean())


def _common_features(kind: features.Kind, examples: Sequence[Example]) -> list[str]:
    """Those in at least two conversations, which also keeps one person's words out of the file."""
    by_group: dict[int, set[str]] = {}
    for example in examples:
        *_, views = features.views_by_turn(kind, example.messages)
        by_group.setdefault(example.group, set()).update(*views)
    counts = Counter(feature for found in by_group.values() for feature in sorted(found))
    return sorted(feature for feature, count in counts.most_common(_MOST_FEATURES) if count > 1)


def fit(
    kind: features.Kind,
    names: list[str],
    examples: Sequence[Example],
    progress: Callable[[str], object] = lambda _line: None,
) -> Fit:
    design = _Design(kind, names, examples)
    best: tuple[float, float, float, Any] | None = None
    for penalty in _PENALTIES:
        logits = design.held_out(penalty)
        found = optimize.minimize_scalar(
            lambda scale, logits=logits: design.log_loss(scale * logits), bounds=_SCALES
        )
        progress(f"Penalty {penalty:g}: held-out log loss {found.fun:.4f}")
        # With little data the first penalties all leave the weights near zero, and tell nothing.
        if best and found.fun > best[0] and found.x < _SCALES[1] - 0.01 and penalty < 100:
            break
        if best is None or found.fun < best[0]:
            best = found.fun, penalty, float(found.x), logits
    assert best is not None, "the first penalty is always kept"
    _, penalty, scale, logits = best
    weights = scale * design.solve(design.folds >= 0, penalty)
    table = dict(zip(design.features, weights.round(5).tolist(), strict=True))
    posteriors, wanted = special.softmax(scale * logits, axis=1), np.eye(len(names))[design.truths]
    brier = float(((posteriors - wanted) ** 2).mean())
    tops = np.isclose(posteriors, posteriors.max(axis=1, keepdims=True))
    accuracy = float(((tops * wanted).sum(axis=1) / tops.sum(axis=1)).mean())
    scorer = Scorer("cotgate-belief-scorer", 1, kind, names, table)
    return Fit(scorer, len(wanted), penalty, scale, brier, accuracy)
