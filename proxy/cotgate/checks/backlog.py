"""How many checks wait for the workers. Each queue has its own limit, so none fills another."""

from collections import Counter

import sqlalchemy as sa

from cotgate.store.queue import lengths, name_of


class Backlog:
    """The store's last count, and what this gateway has added since."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._lengths: Counter[str] = Counter()

    def has_room_in(self, queue: str) -> bool:
        return self._lengths[name_of(queue)] < self._most

    def add_to(self, queue: str) -> None:
        self._lengths[name_of(queue)] += 1

    def recount(self, connection: sa.Connection) -> None:
        self._lengths = Counter(lengths(connection))
