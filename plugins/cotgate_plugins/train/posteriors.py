"""A teacher's posterior, rewritten so that a small model can learn it."""

import math
import re
from typing import NamedTuple

Posterior = dict[str, float]

_REPLY = re.compile(
    r"<posterior>\n(?P<lines>.*?)\n</posterior>(?P<rest>\s*"
    r"(?:<selected_intent>.+</selected_intent>\s*(?:<selected_content>.+</selected_content>\s*)?)?"
    r"<utterance>\s*\S.*</utterance>)",
    re.DOTALL,
)
_LINE = re.compile(r"p\((.+)\)=(\d{1,9}(?:\.\d{1,40})?)")
# As the gateway's default.
_TOLERANCE = 0.1 + 1e-9


class Tagged(NamedTuple):
    """`posterior` sums to one. `rest` is all that follows it."""

    posterior: Posterior
    rest: str


def read_tagged(text: str) -> Tagged | None:
    """None unless it is just as `cotgate export student` writes it. The gateway asks for less."""
    reply = _REPLY.fullmatch(text.strip())
    if reply is None:
        return None
    lines = [_LINE.fullmatch(line) for line in reply["lines"].split("\n")]
    stated = {line[1]: float(line[2]) for line in lines if line}
    total = math.fsum(stated.values())
    if len(stated) < len(lines) or abs(total - 1) > _TOLERANCE:
        return None
    return Tagged({name: value / total for name, value in stated.items()}, reply["rest"])


def ranked(tagged: Tagged, decimals: int, soften: float) -> str:
    """The reply with the likeliest hypothesis first, and numbers that sum to exactly one.

    In a fixed order, the belief would be spread over digits, which a model learns far more slowly
    than a name. `soften` is a temperature for the posterior.
    """
    units = 10**decimals
    weights = {name: value ** (1 / soften) for name, value in tagged.posterior.items()}
    total = math.fsum(weights.values())
    order = sorted(weights, key=lambda name: -weights[name])
    exact = {name: units * weights[name] / total for name in order}
    whole = {name: int(value) for name, value in exact.items()}
    nearest = sorted(exact, key=lambda name: whole[name] - exact[name])
    for name in nearest[: units - sum(whole.values())]:
        whole[name] += 1
    lines = "\n".join(f"p({name})={value / units:.{decimals}f}" for name, value in whole.items())
    return f"<posterior>\n{lines}\n</posterior>{tagged.rest}"


def first_line(reply: str) -> str:
    """The opening tag and the likeliest hypothesis."""
    return "".join(reply.splitlines(keepends=True)[:2])
