"""The voting teacher: the share of sampled answers that name each hypothesis."""

import asyncio
from collections import Counter
from collections.abc import Sequence

from cotgate import Message, SideCallError, estimate_tokens
from cotgate_plugins.beliefs import prompts
from cotgate_plugins.beliefs.hypotheses import Posterior, normalised
from cotgate_plugins.beliefs.posterior import InvalidError
from cotgate_plugins.beliefs.settings import BeliefSettings
from cotgate_plugins.beliefs.teachers.asking import Asker

_TEMPERATURE = 0.7


async def vote(settings: BeliefSettings, asker: Asker, messages: Sequence[Message]) -> Posterior:
    """The prior counts as one more vote, so that no hypothesis is ever ruled out."""
    known, samples = settings.known, settings.samples
    prompt = prompts.VOTE.format(
        transcript=prompts.transcript(messages),
        question=settings.asked,
        listed=prompts.listed(known),
    )
    asking = (
        prompt,
        2 * max(map(estimate_tokens, known.names)) + 8,
        settings.temperature or _TEMPERATURE,
    )
    try:
        texts = await asker.texts(*asking, n=samples)
    except SideCallError as error:
        if not error.rejected or samples == 1:
            raise
        texts = await asker.texts(*asking)
    # Some servers refuse `n`, and some ignore it.
    rest = (asker.texts(*asking) for _ in range(samples - len(texts)))
    for more in await asyncio.gather(*rest, return_exceptions=True):
        if isinstance(more, BaseException):
            raise more
        texts = texts + more
    votes = Counter(filter(None, map(known.only_one_in, texts)))
    if 2 * votes.total() < samples:
        raise InvalidError("teacher_unreadable", f"{votes.total()} of {samples} name a hypothesis.")
    return normalised({name: votes[name] + p for name, p in settings.first_belief.items()})
