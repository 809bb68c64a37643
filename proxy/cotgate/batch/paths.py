"""Columns named by a path into nested JSON, such as response.choices.0.message.content."""

import re
from typing import Any

from cotgate.batch.rows import column_name
from cotgate.text.jsontext import Json, deeper_than, loads

MAX_DEPTH = 128
_BRACKETED = re.compile(r"\[(-?\d+)\]")
_INDEX = re.compile(r"-?[0-9]{1,9}")


class ColumnPath:
    """A number picks from a list, and from its end if negative. JSON text is looked into too."""

    def __init__(self, written: str) -> None:
        self.written = written.strip()
        self._steps = _BRACKETED.sub(r".\1", self.written).split(".")
        # `column_name` drops a minus, which would make the last item and the second one column.
        from_end = any(step.startswith("-") for step in self._steps[1:])
        self.name = self.written if from_end else column_name(self.written)

    @property
    def starts(self) -> list[str]:
        """The columns that it may be read from, whose own names may hold dots."""
        lengths = range(len(self._steps), 0, -1)
        return [name for n in lengths if (name := column_name(".".join(self._steps[:n])))]

    def find(self, values: Json) -> Any:
        """Raises LookupError if it leads nowhere, and ValueError if through broken JSON."""
        value: Any = values
        taken = 0
        while taken < len(self._steps):
            if isinstance(value, str):
                value = _parsed(value, ".".join(self._steps[:taken]))
            value, count = _step_into(value, self._steps[taken:])
            taken += count
        return value


def _step_into(value: Any, steps: list[str]) -> tuple[Any, int]:
    """The child and the steps that it took. The longest key wins, so one with a dot in it does."""
    if isinstance(value, list) and _INDEX.fullmatch(steps[0]):
        return value[int(steps[0])], 1
    if isinstance(value, dict):
        loose = {column_name(key): key for key in reversed(value)}
        for count in range(len(steps), 0, -1):
            written = ".".join(steps[:count])
            key = written if written in value else loose.get(column_name(written))
            if key is not None:
                return value[key], count
    raise LookupError(steps[0])


def _parsed(text: str, name: str) -> Any:
    """A log that was cut short must not pass for a row with no reply, which would be asked."""
    if not text.lstrip().startswith(("{", "[")):
        return text
    try:
        value = loads(text)
    except (ValueError, RecursionError):
        raise ValueError(f'"{name}" is not valid JSON') from None
    if deeper_than(value, MAX_DEPTH):
        raise ValueError(f'"{name}" is nested more than {MAX_DEPTH} deep')
    return value
