"""What a policy and a request can say about edits."""

from typing import Literal, Self

from cotgate import Settings, StageSettings

NAME = "edit"
Strategy = Literal["continue", "reprompt"]
Part = Literal["reasoning", "content"]


class EditOptions(Settings):
    """A request's `cotgate.edit`. It may turn the reprompter off, but not choose its model."""

    edited: str
    original: str | None = None
    exchange_id: str | None = None
    part: Part | None = None
    strategy: Strategy | None = None
    emphasis: bool | None = None
    prune: bool | None = None
    drop_outdated: bool | None = None
    mask: bool | None = None
    reprompter: Literal[False] | None = None


class EditSettings(StageSettings):
    strategy: Strategy = "continue"
    emphasis: bool = True
    prune: bool = True
    drop_outdated: bool = True
    mask: bool = True
    reprompter: bool | str = True
    detect: bool = False

    def under(self, options: EditOptions | None) -> Self:
        given = options.model_dump(exclude_none=True) if options else {}
        return self.model_copy(update={n: v for n, v in given.items() if n in self.__dict__})
