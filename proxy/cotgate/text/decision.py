"""A decision: the span of a reply in which it decides, kept as it was written."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

Kind = Literal["number", "maths", "choice", "label", "prose", "code", "fields", "json", "tool_call"]


class Container(NamedTuple):
    """The JSON object that holds a decision, within a reply or a tool call's arguments.

    `value` is the object, and `path` has the keys that lead down to it. `reasoning` names its
    fields that reason before the decision, and `deciding` those that decide.
    """

    value: Mapping[str, Any]
    path: tuple[str, ...]
    reasoning: tuple[str, ...]
    deciding: tuple[str, ...]


@dataclass(frozen=True)
class Decision:
    """The part of a reply in which it decides, as it was written. `find_decision` makes one.

    `kind` is `number`, `maths`, `choice`, `label`, `prose`, `code`, `fields` (labelled lines),
    `json` or `tool_call`. `text` stands at the offset `start` in the reply, and the steps before it
    end at `steps_end`. `lead` is the text that led up to it, such as "Answer: ", without words that
    would give it away. `marked` says that the reply set it apart as its decision; if it did not,
    `subject` is the start of its sentence. For code, `syntax` names the language.

    For a structure, `leaves` has every value by its dotted path, and `fields` those that decide.
    `container` is the object that holds them. `explained_after` says that the structure gives its
    reasons only after it has decided.

    To learn whether two decisions mean the same, use `cotgate.llm.compare_decisions`, not `==`.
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
        """A copy in which the field at this dotted path is all that decides."""
        kept = {path: self.leaves[path]} if path in self.leaves else {}
        return replace(self, text=f"{path}: {kept.get(path)!r}", fields={path: None}, leaves=kept)

    @property
    def end(self) -> int:
        """The offset in the reply just after `text`."""
        return self.start + len(self.text)

    @property
    def is_quantity(self) -> bool:
        """Whether it is a number or a formula."""
        return self.kind in ("number", "maths")

    @property
    def is_short(self) -> bool:
        """Whether it is a number, a formula, a lettered option or a label."""
        return self.kind in ("number", "maths", "choice", "label")
