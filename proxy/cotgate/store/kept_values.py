"""Values that a stage wants back on a later turn, such as a trace that the client never saw."""

from cachetools import FIFOCache

from cotgate.store.owners import Owner
from cotgate.text.jsontext import Json, dumps, loads

_MAX_BYTES = 64 * 1024 * 1024
_ENTRY_BYTES = 256


class KeptValues:
    """The latest values, in this process. The store has those that it may hold."""

    def __init__(self) -> None:
        self._cache = FIFOCache[str, tuple[bytes, Owner]](_MAX_BYTES, _size_of)

    def put(self, mark: str, value: Json, owner: Owner) -> None:
        self._cache.pop(mark, None)
        if _size_of(entry := (dumps(value), owner)) <= _MAX_BYTES:
            self._cache[mark] = entry

    def get(self, mark: str) -> Json | None:
        entry = self._cache.get(mark)
        return loads(entry[0]) if entry else None

    def forget(self, whose: Owner) -> None:
        for mark in [mark for mark, (_, owner) in self._cache.items() if whose.covers(owner)]:
            del self._cache[mark]


def _size_of(entry: tuple[bytes, Owner]) -> int:
    return len(entry[0]) + _ENTRY_BYTES
