"""Holding what checks spend to a share of what live traffic spends."""

from pydantic import Field

from cotgate.pipeline.stages import Settings


class SpendingCap(Settings):
    """Checks may spend `allowance` tokens, plus `share` of the live tokens since start-up."""

    share: float = Field(0.1, ge=0)
    allowance: int = Field(50_000, ge=0)


class Purse:
    """The tokens that one check of one policy has left, in one of `workers` processes."""

    def __init__(self, cap: SpendingCap, workers: int = 1) -> None:
        self._share = cap.share
        self.balance = cap.allowance / workers

    def earn(self, live_tokens: int) -> None:
        self.balance += self._share * live_tokens

    def take(self, tokens: float) -> bool:
        """Set tokens aside, if there are enough."""
        enough = tokens <= self.balance
        if enough:
            self.balance -= tokens
        return enough

    def give_back(self, tokens: float) -> None:
        self.balance += tokens
