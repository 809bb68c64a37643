"""Reading files of rows: CSV, TSV, xlsx, JSON and JSON Lines."""

from cotgate.batch.conversations import Conversation
from cotgate.batch.rows import column_name

__all__ = [
    "Conversation",
    "column_name",
]
