"""The voting teacher: the share of sampled answers that name each hypothesis."""

import asyncio
from collections import Counter
from collections.abc import Sequence

from cotgate import SideCallError
from cotgate.plugin import Message
from cotgate.text import estimate_tokens
from cotgate_plugins.beliefs import prompts
from cotgate_plugins.beliefs.hypotheses import Posterior, normalised
from cotgate_plugins.beliefs.posterior import InvalidError
from cotgate_plugins.beliefs.settings import BeliefSettings
from cotgate_plugins.beliefs.teachers.client import TeacherClient

_TEMPERATURE = 0.7
_MOST_ORDERS = 6


async def vote(
    settings: BeliefSettings, client: TeacherClient, messages: Sequence[Message]
) -> Posterior:
    """The prior counts as one more vote, so that no hypothesis is ever ruled out."""
    known, samples = settings.known, settings.samples
    transcript, size = prompts.transcript(messages), len(known.names)
    orders = min(samples, size, _MOST_ORDERS)
    room = 2 * max(map(estimate_tokens, known.names)) + 8
    texts: list[str] = []
    # A small model picks whatever is listed first, so the list is turned between votes.
    for order in range(orders):
        listed = prompts.listed(known, first=order * size // orders)
        prompt = prompts.VOTE.format(transcript=transcript, question=settings.asked, listed=listed)
        asking = prompt, room, settings.temperature or _TEMPERATURE
        texts += await _sampled(client, asking, len(range(order, samples, orders)))
    votes = Counter(filter(None, map(known.only_one_in, texts)))
    if 2 * votes.total() < samples:
        raise InvalidError("teacher_unreadable", f"{votes.total()} of {samples} name a hypothesis.")
    return normalised({name: votes[name] + p for name, p in settings.first_belief.items()})


async def _sampled(client: TeacherClient, asking: tuple[str, int, float], count: int) -> list[str]:
    try:
        texts = await client.texts(*asking, n=count)
    except SideCallError as error:
        if not error.rejected or count == 1:
            raise
        texts = await client.texts(*asking)
    # Some servers refuse `n`, and some ignore it.
    rest = (client.texts(*asking) for _ in range(count - len(texts)))
    for more in await asyncio.gather(*rest, return_exceptions=True):
        if isinstance(more, BaseException):
            raise more
        texts = texts + more
    return texts
