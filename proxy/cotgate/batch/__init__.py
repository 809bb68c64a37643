"""Reading files of rows: CSV, TSV, xlsx, JSON and JSON Lines."""

from cotgate.batch.conversations import Conversation
from cotgate.batch.encoding import read_text
from cotgate.batch.rows import column_name

__all__ = [
    "Conversation",
    "column_name",
    "read_text",
]
