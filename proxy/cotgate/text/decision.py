"""A decision: the span of a reply in which it decides, kept as it was written."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

Kind = Literal["number", "maths", "choice", "label", "prose", "code", "fields", "json", "tool_call"]


class Container(NamedTuple):
    """The JSON object that holds a decision, and the keys that lead down to it.

    `reasoning` names its fields that reason before the decision, and `deciding` those that decide.
    """

    value: Mapping[str, Any]
    path: tuple[str, ...]
    reasoning: tuple[str, ...]
    deciding: tuple[str, ...]


@dataclass(frozen=True)
class Decision:
    """`text` stands at `start` in the reply. The reply's steps end at `steps_end`.

    `lead` is what led up to it, without the words that would give it away. It is `marked` if the
    reply set it apart as its decision; if not, `subject` is the start of its sentence. Code has a
    `syntax`. A structure has deciding `fields` among all its `leaves`, both by dotted path, and
    `explained_after` says that it gives its reasons only after it has decided.
    """

    kind: Kind
    text: str
    start: int = field(default=0, compare=False)
    steps_end: int = field(default=0, compare=False)
    lead: str = field(default="", compare=False)
    marked: bool = field(default=True, compare=False)
    subject: str = ""
    syntax: str = ""
    fields: Mapping[str, Any] = field(default_factory=dict, compare=False)
    leaves: Mapping[str, Any] = field(default_factory=dict, compare=False)
    container: Container | None = field(default=None, compare=False)
    explained_after: bool = field(default=False, compare=False)

    def only(self, path: str) -> "Decision":
        """With that one field as all that decides."""
        kept = {path: self.leaves[path]} if path in self.leaves else {}
        return replace(self, text=f"{path}: {kept.get(path)!r}", fields={path: None}, leaves=kept)

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def is_quantity(self) -> bool:
        return self.kind in ("number", "maths")

    @property
    def is_short(self) -> bool:
        return self.kind in ("number", "maths", "choice", "label")
