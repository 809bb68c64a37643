"""What the command was asked to do."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Job:
    """`columns` holds FIELD=COLUMN options."""

    recipe: str
    data: Path
    base: str
    out: Path
    test: Path | None = None
    columns: tuple[str, ...] = ()
    encoding: str | None = None
    restart: bool = False
