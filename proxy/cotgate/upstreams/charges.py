"""What one upstream call costs, set aside from its key before and settled after."""

from cotgate.access.meter import Hold, Meter, Need, prompt_bound
from cotgate.errors import GatewayError
from cotgate.pipeline.exchange import Attempt
from cotgate.pipeline.request import Request
from cotgate.text.tokens import Tokens
from cotgate.upstreams.routing import Target

_SIZE_FIELDS = frozenset("max_tokens max_completion_tokens n_predict n n_cmpl best_of".split())
_LARGEST = 2**24


async def set_aside(meter: Meter, attempt: Attempt, target: Target) -> Hold:
    """Near the end of a budget, this limits the attempt's output to what is left."""
    request = attempt.request
    hold = await meter.reserve(need_of(meter, request, target))
    if hold.limit is not None:
        field = target.upstream.profile.token_limit_field
        unlimited = request.without("max_tokens", "max_completion_tokens")
        attempt.request = unlimited.replace(**{field: hold.limit})
    return hold


def need_of(meter: Meter, request: Request, target: Target) -> Need:
    """Servers differ in which of these fields they read, so the largest counts."""
    price, body = target.settings.price, request.body
    if not meter.counts_tokens:
        return Need(0, None, 1, price)
    if _SIZE_FIELDS.isdisjoint(body):
        return Need(prompt_bound(request.raw), None, 1, price)
    given = {name: body[name] for name in _SIZE_FIELDS.intersection(body) if body[name] is not None}
    for name, value in given.items():
        if name == "n_predict" or type(value) is not int or not 0 < value <= _LARGEST:
            wanted = "given as max_tokens" if name == "n_predict" else "a positive whole number"
            raise GatewayError(
                400, "invalid_request", f'Under a token limit, "{name}" must be {wanted}.'
            )
    output = max(given.pop("max_tokens", 0), given.pop("max_completion_tokens", 0))
    return Need(prompt_bound(request.raw), output or None, max(given.values(), default=1), price)


def cost_of(attempt: Attempt, *, finished: bool) -> Tokens:
    """Of a reply that stopped early, the server's last figure may be from before its output."""
    reported = attempt.received.usage
    if finished or reported is None or (output := attempt.count_output()) <= reported.output_tokens:
        return attempt.usage
    return Tokens(reported.input_tokens, output, 0, reported.cached_tokens, estimated=True)
