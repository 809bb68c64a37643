"""A fitted scorer. Its file is plain JSON, so loading one runs no code."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

import msgspec

from cotgate.plugin import Message
from cotgate.text import decode_file
from cotgate_plugins.beliefs import casino
from cotgate_plugins.beliefs.fitted import features
from cotgate_plugins.beliefs.hypotheses import Posterior, from_logs

Weight = Annotated[float, msgspec.Meta(ge=-1e6, le=1e6)]
_LATEST_MESSAGES = 200


class Scorer(msgspec.Struct):
    """`weights` has a number for each class, already scaled so that posteriors are calibrated."""

    format: Literal["cotgate-belief-scorer"]
    version: Literal[1]
    kind: features.Kind
    hypotheses: list[str]
    weights: dict[str, list[Weight]]

    def __post_init__(self) -> None:
        is_casino = self.kind == "casino"
        size = len(casino.ITEMS if is_casino else self.hypotheses)
        if any(len(row) != size for row in self.weights.values()):
            raise ValueError(f"each feature needs {size} weights")
        if is_casino and sorted(self.hypotheses) != sorted(casino.ORDERINGS):
            raise ValueError("its hypotheses are not CaSiNo's")

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return msgspec.json.decode(decode_file(path.read_bytes()), type=cls)
        except OSError as error:
            raise ValueError(f"cannot read {path}: {error.strerror}.") from None
        except UnicodeError as error:
            raise ValueError(f"{path}: {error}") from None
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{path} is not a file from `cotgate beliefs fit`: {error}.") from None

    def posterior(self, messages: Sequence[Message]) -> Posterior:
        *_, views = features.views_by_turn(self.kind, messages[-_LATEST_MESSAGES:])
        known = [[(self.weights[f], x) for f, x in v.items() if f in self.weights] for v in views]
        implied = features.classes(self.kind, self.hypotheses)
        return from_logs(
            {
                name: sum(
                    row[c] * x for c, view in zip(each, known, strict=True) for row, x in view
                )
                for name, each in zip(self.hypotheses, implied, strict=True)
            }
        )
