"""Scoring beliefs against the truth, once it is known."""

import math
import statistics
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from cotgate.commands import Outcome
from cotgate.errors import GatewayError
from cotgate.stats import clustered_mean
from cotgate.text import Json
from cotgate_plugins.beliefs.hypotheses import Hypotheses, Posterior, likeliest

CAUSES = ("right", "wrong_belief", "wrong_action", "both_wrong")
_LEAST = 1e-6
_BINS = 10


class ScoredTurn(NamedTuple):
    posterior: Posterior | None
    truth: str
    follows: bool | None = None


def brier(posterior: Posterior, truth: str) -> float:
    """The mean over the hypotheses, as in the paper, so uniform over six gives 5/36."""
    return statistics.fmean((p - (name == truth)) ** 2 for name, p in posterior.items())


def log_loss(posterior: Posterior, truth: str) -> float:
    return -math.log(max(posterior[truth], _LEAST))


def map_accuracy(posterior: Posterior, truth: str) -> float:
    """A tie shares the credit, so that the order of the hypotheses can't earn any."""
    top = likeliest(posterior)
    return (truth in top) / len(top)


MEASURES = {"brier": brier, "log_loss": log_loss, "map_accuracy": map_accuracy}


def cause(turn: ScoredTurn) -> str | None:
    """None if no action could be weighed. An action is right if it follows the stated belief."""
    if turn.posterior is None or turn.follows is None:
        return None
    believed = likeliest(turn.posterior) == [turn.truth]
    return CAUSES[(not believed) + 2 * (not turn.follows)]


def accept(facts: Json, given: Any) -> tuple[str, Json]:
    """For `POST /cotgate/beliefs/outcomes`: the truth by its own name, and the turns' scores."""
    names = facts.get("hypotheses")
    if not names:
        raise GatewayError(409, "no_belief", "That exchange ended before it had a belief.")
    text = " > ".join(map(str, given)) if isinstance(given, list) else str(given)
    truth = Hypotheses.of(names).named(text)
    if truth is None:
        raise GatewayError(400, "invalid_request", f'"truth" must be one of: {", ".join(names)}.')
    scored = []
    for each in facts["trajectory"]:
        turn = ScoredTurn(each["posterior"], truth, each["follows"])
        scores = {name: turn.posterior and f(turn.posterior, truth) for name, f in MEASURES.items()}
        scored.append({"exchange_id": each["exchange_id"], **scores, "cause": cause(turn)})
    return truth, {"turns": scored}


def conversations(outcomes: Iterable[Outcome]) -> dict[tuple[Any, ...], list[list[ScoredTurn]]]:
    """By model, source and hypotheses. Outcomes come newest exchange first.

    Each turn counts once, against its own outcome or else that of the nearest turn after it.
    """
    turns: dict[str, tuple[tuple[Any, ...], str, ScoredTurn]] = {}
    for _, _, facts, truth in outcomes:
        opening = facts["trajectory"][0]["exchange_id"]
        for each in facts["trajectory"]:
            group = each["model"], facts["source"], *facts["hypotheses"]
            turns[each["exchange_id"]] = (
                group,
                opening,
                ScoredTurn(each["posterior"], truth, each["follows"]),
            )
    groups: dict[tuple[Any, ...], dict[str, list[ScoredTurn]]] = {}
    for group, opening, turn in turns.values():
        groups.setdefault(group, {}).setdefault(opening, []).append(turn)
    return {group: list(dialogues.values()) for group, dialogues in groups.items()}


def summarise(dialogues: Sequence[Sequence[ScoredTurn]], size: int) -> Json:
    """Intervals are clustered by conversation. `size` is the number of hypotheses."""
    valid = [[(t.posterior, t.truth) for t in turns if t.posterior] for turns in dialogues]
    causes = [list(filter(None, map(cause, turns))) for turns in dialogues]
    turns, scored = sum(map(len, dialogues)), sum(map(len, valid))
    return {
        "conversations": len(dialogues),
        "turns": turns,
        "invalid": turns - scored,
        **{
            name: clustered_mean(
                [[f(*turn) for turn in turns] for turns in valid], share=name != "log_loss"
            )
            for name, f in MEASURES.items()
        },
        "uniform": {
            "brier": (size - 1) / size**2,
            "log_loss": math.log(size),
            "map_accuracy": 1 / size,
        },
        "causes": {
            name: clustered_mean(
                [[found == name for found in turns] for turns in causes], share=True
            )
            for name in CAUSES
        },
        "reliability": _reliability(valid),
    }


def _reliability(valid: list[list[tuple[Posterior, str]]]) -> list[Json]:
    """How often the likeliest hypothesis is true, by how likely it was said to be."""
    rows = []
    for number in range(_BINS):
        inside = [
            [
                turn
                for turn in turns
                if min(int(max(turn[0].values()) * _BINS + 1e-9), _BINS - 1) == number
            ]
            for turns in valid
        ]
        if stated := [max(posterior.values()) for turns in inside for posterior, _ in turns]:
            right = clustered_mean(
                [[map_accuracy(*t) for t in turns] for turns in inside], share=True
            )
            rows.append({"confidence": statistics.fmean(stated), "right": right})
    return rows
