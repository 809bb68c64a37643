"""Which model each row is audited on."""

from collections.abc import Sequence

from cotgate.audit.input_file import Contents
from cotgate.batch.items import Item

_MAX_NAMED_MODELS = 5


class RowModels:
    """`given` holds the names from `--model`; `models` all that have a row, in a fixed order.

    Probing one model with another's reasoning says nothing of either, so a logged reply stays
    with the model that its row names. But where every logged reply names the same model,
    `--model` has no other reply to stand for, and is taken as the server's name for that one.
    """

    def __init__(self, given: Sequence[str], contents: Contents) -> None:
        self.given = list(given)
        self._contents = contents
        keeps_names = not given or len(contents.logged_by) > 1
        self._kept = {m: n for m, n in contents.logged_by.items() if m and keeps_names}
        has_rows = sum(self._kept.values()) < contents.rows
        self.models = list(dict.fromkeys([*given] * has_rows + [*self._kept, *contents.asked_of]))
        self.results_per_row = len(given) or 1

    def models_of(self, item: Item) -> list[str]:
        is_kept = item.completion is not None and item.model in self._kept
        return [item.model] if item.model and (is_kept or not self.given) else self.given

    def notes(self) -> list[str]:
        """A sentence for each way in which the rows and `--model` disagree."""
        if not self.given:
            return []
        given, notes = ", ".join(f'"{name}"' for name in self.given), []
        others = {m: n for m, n in self._contents.logged_by.items() if m not in ("", *self.given)}
        count, names = sum(others.values()), _listed(list(others))
        if others and self._kept:
            notes.append(
                f"Logged replies that name another model than {given}: {count:,}. "
                f"Each is checked against the one that it names: {names}."
            )
        elif others:
            notes.append(
                f"The logged replies name {names}, but are checked against {given}. The verdicts "
                "hold only if these are one model; if not, leave out --model or give --ask-again."
            )
        if count := self._contents.asked_of_another:
            notes.append(f"Questions that name another model, but are asked of {given}: {count:,}.")
        return notes


def _listed(names: list[str]) -> str:
    shown = ", ".join(f'"{name}"' for name in names[:_MAX_NAMED_MODELS])
    more = len(names) - _MAX_NAMED_MODELS
    return f"{shown} and {more} more" if more > 0 else shown
