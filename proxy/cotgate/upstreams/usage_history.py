"""What a model's calls have shown about their cost."""

from dataclasses import dataclass

# A smaller limit may have been refused for being too small, or beside a very long prompt.
_SMALLEST_REMEMBERED = 4096
_FADING = 0.99


@dataclass(slots=True)
class UsageHistory:
    """`more_prompt` and `more_output` are by how much calls have passed the most allowed for.

    A server may add a long system prompt, or ignore a limit. `refused` is the size of a request
    that the model took only without the limit that a budget had given it.
    """

    more_prompt: int = 0
    more_output: int = 0
    refused: int | None = None

    def note_excess(self, prompt: int, output: int) -> None:
        """It fades, so that one odd call does not hold back every key for good."""
        self.more_prompt = max(prompt, int(self.more_prompt * _FADING))
        self.more_output = max(output, int(self.more_output * _FADING))

    def note_refused(self, prompt: int, limit: int) -> None:
        if limit >= _SMALLEST_REMEMBERED:
            self.refused = min(prompt + limit, self.refused or prompt + limit)

    def would_refuse(self, limit: int) -> bool:
        """Limits shrink with the budget, so one that is a little smaller is not tried either."""
        return self.refused is not None and 4 * limit >= 3 * self.refused
