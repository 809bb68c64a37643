"""Values that a stage wants back on a later turn, such as a trace that the client never saw."""

from cotgate.store.owners import Owner
from cotgate.text.jsontext import Json, dumps, loads

_MAX_BYTES = 64 * 1024 * 1024
_ENTRY_BYTES = 256


class KeptValues:
    """The latest values, in this process. The store has those that it may hold."""

    def __init__(self) -> None:
        self._values: dict[str, bytes] = {}
        self._owners: dict[str, Owner] = {}
        self._bytes = 0

    def put(self, mark: str, value: Json, owner: Owner) -> None:
        self._drop(mark)
        self._values[mark], self._owners[mark] = dumps(value), owner
        self._bytes += len(self._values[mark]) + _ENTRY_BYTES
        while self._bytes > _MAX_BYTES:
            self._drop(next(iter(self._values)))

    def get(self, mark: str) -> Json | None:
        value: Json | None = loads(self._values.get(mark, b"null"))
        return value

    def forget(self, whose: Owner) -> None:
        for mark in [mark for mark, owner in self._owners.items() if whose.covers(owner)]:
            self._drop(mark)

    def _drop(self, mark: str) -> None:
        self._owners.pop(mark, None)
        if (value := self._values.pop(mark, None)) is not None:
            self._bytes -= len(value) + _ENTRY_BYTES
