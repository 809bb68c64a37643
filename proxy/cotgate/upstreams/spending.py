"""What one upstream call costs its key: reserved before, charged meanwhile, settled after."""

from collections.abc import Callable

import msgspec

from cotgate.access.accounts import Reservation
from cotgate.access.estimates import (
    LIMIT_FIELDS,
    LONGEST_REPLY,
    CostEstimate,
    estimate_cost,
    prompt_sizes,
)
from cotgate.access.meter import Meter
from cotgate.background import off_loop_if_large
from cotgate.core.exchange import Attempt
from cotgate.core.reply import ReplyBuilder
from cotgate.core.request import Protocol
from cotgate.core.token_count import count_prompt
from cotgate.errors import GatewayError, UpstreamError
from cotgate.protocols.messages.write_request import limit_for
from cotgate.protocols.responses.write_request import LEAST_OUTPUT_TOKENS
from cotgate.text.tokens import Tokens, estimate_tokens
from cotgate.upstreams.raw.sending import renders_at_a_cost
from cotgate.upstreams.routing import Target

# Servers refuse a limit with many statuses, 200 and 500 among them, but not with these.
_NOT_ABOUT_THE_LIMIT = frozenset({401, 403, 404, 408, 429, 502, 503, 504, 529})


class CallSpending:
    """One call's share of its key's budget.

    `gather` puts in the attempt's reply any text that was sent and is not there yet.
    """

    def __init__(self, meter: Meter, attempt: Attempt, target: Target) -> None:
        self.gather: Callable[[], None] | None = None
        self._meter = meter
        self._attempt = attempt
        self._target = target
        self._request = attempt.request
        self._usage_history = target.upstream.usage_history(target.name)
        self._reservation: Reservation | None = None
        self._estimate: CostEstimate | None = None
        self._names: list[str] = []
        self._limit: int | None = None
        self._refused: int | None = None
        self._measured, self._density = 0, 0.0

    def estimate_in(self, protocol: Protocol) -> CostEstimate:
        request, price = self._request, self._target.settings.price
        if not self._meter.counts_tokens:
            return CostEstimate(0, None, 1, price)
        if protocol == "messages":
            return estimate_cost(request, price, limit_for(request))
        estimate = estimate_cost(request, price, max(LONGEST_REPLY, self._meter.key.reserve))
        if renders_at_a_cost(request):
            estimate.more_prompt += estimate.prompt + estimate.more_prompt
        return estimate

    async def reserve(
        self, protocol: Protocol, estimate: CostEstimate | None = None, size: int = 0
    ) -> None:
        """Before each try. Near the end of a budget, it gives the attempt's request a limit.

        `size` is about the bytes of that request.
        """
        if self._reservation is None:
            self._estimate = estimate = estimate or await off_loop_if_large(
                size, self.estimate_in, protocol
            )
            await self._take(estimate)
            if (limit := self._limit) is None:
                return
            if not self._usage_history.would_refuse(limit):
                usual = self._target.upstream.profile.token_limit_field
                names = sorted(LIMIT_FIELDS, key=lambda name: name != usual)
                self._names = names if protocol == "chat" else [usual]
        if self._names and self._limit:
            limit = max(self._limit, LEAST_OUTPUT_TOKENS if protocol == "responses" else 1)
            unlimited = self._request.without(*LIMIT_FIELDS, "n_predict")
            self._attempt.request = unlimited.replace(**{self._names.pop(0): limit})
            return
        # It goes as the client wrote it, and so the longest reply must be reserved for it.
        assert self._estimate is not None
        self._attempt.request, self._refused = self._request, self._limit
        self.settle(Tokens())
        await self._take(msgspec.structs.replace(self._estimate, takes_limit=False))

    def may_have_caused(self, error: GatewayError) -> bool:
        """Whether the upstream may have refused the limit that was added."""
        own = isinstance(error, UpstreamError)
        return self._limit is not None and own and error.status not in _NOT_ABOUT_THE_LIMIT

    def settle(self, usage: Tokens) -> None:
        reservation, self._reservation, estimate = self._reservation, None, self._estimate
        if reservation is None or estimate is None:
            return
        self._meter.settle(reservation, usage)
        if self._refused and usage.output_tokens:
            self._usage_history.note_refused(estimate.prompt, self._refused)
        if self._meter.counts_tokens and usage.total and not usage.estimated:
            output = usage.output_tokens // estimate.choices - (self._limit or estimate.longest)
            self._usage_history.note_excess(
                usage.input_tokens - estimate.prompt - estimate.more_prompt, output
            )

    async def _take(self, estimate: CostEstimate) -> None:
        usage_history = self._usage_history
        if usage_history.more_prompt:
            estimate = msgspec.structs.replace(
                estimate, more_prompt=estimate.more_prompt + usage_history.more_prompt
            )
        self._reservation = await self._meter.reserve(
            estimate, self._so_far, usage_history.more_output
        )
        self._limit = self._reservation.limit

    def _so_far(self) -> Tokens:
        """It runs for every open call several times a second, so the text is seldom measured."""
        estimate, received = self._estimate, self._attempt.received
        assert estimate is not None
        assert isinstance(received, ReplyBuilder)
        if self.gather:
            self.gather()
        if received.arrived > 2 * self._measured:
            self._measured = received.arrived
            self._density = sum(map(estimate_tokens, self._attempt.outputs())) / received.arrived
        output = round(received.arrived * self._density)
        if (known := received.usage) and known.input_tokens:
            return msgspec.structs.replace(known, output_tokens=max(output, known.output_tokens))
        estimate.prompt = estimate.prompt or prompt_sizes(self._request)[0]
        return Tokens(estimate.prompt, output)


def cost_of(attempt: Attempt, *, finished: bool) -> Tokens:
    """Of a reply that stopped early, the server's last figure may be from before its output."""
    reported = attempt.received.usage
    if reported and not reported.total and (output := attempt.count_output()):
        # A server that does not count may fill in zeros.
        return Tokens(count_prompt(attempt.request), output, estimated=True)
    if finished or reported is None or (output := attempt.count_output()) <= reported.output_tokens:
        return attempt.usage
    return msgspec.structs.replace(
        reported, output_tokens=output, reasoning_tokens=0, estimated=True
    )
