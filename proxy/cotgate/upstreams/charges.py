"""What one upstream call costs, set aside from its key before and settled after."""

from cotgate.access.meter import Hold, Meter, Need, prompt_bound
from cotgate.pipeline.exchange import Attempt
from cotgate.pipeline.request import Request
from cotgate.text.tokens import Tokens
from cotgate.upstreams.routing import Target


def set_aside(meter: Meter, attempt: Attempt, target: Target) -> Hold:
    """Near the end of a budget, this limits the attempt's output to what is left."""
    request = attempt.request
    hold = meter.reserve(need_of(request, request.raw, target))
    if hold.limit is not None:
        field = target.upstream.profile.token_limit_field
        unlimited = request.without("max_tokens", "max_completion_tokens")
        attempt.request = unlimited.replace(**{field: hold.limit})
    return hold


def need_of(request: Request, raw: bytes, target: Target) -> Need:
    choices = request.body.get("n")
    choices = choices if type(choices) is int and choices > 0 else 1
    return Need(prompt_bound(raw), request.output_limit, choices, target.settings.price)


def cost_of(attempt: Attempt, *, finished: bool) -> Tokens:
    """Of a reply that stopped early, the server's last figure may be from before its output."""
    reported = attempt.received.usage
    if finished or reported is None or (output := attempt.count_output()) <= reported.output_tokens:
        return attempt.usage
    return Tokens(reported.input_tokens, output, 0, reported.cached_tokens, estimated=True)
