"""The Bayesian teacher: a model's clipped log-likelihoods, added to a log prior."""

import math
import statistics
import string
from collections.abc import Sequence

from cotgate import SideCallError
from cotgate.plugin import Message
from cotgate.text import Json, estimate_tokens
from cotgate_plugins.beliefs import casino, prompts
from cotgate_plugins.beliefs.hypotheses import Posterior, from_logs
from cotgate_plugins.beliefs.posterior import InvalidError, stated_numbers
from cotgate_plugins.beliefs.settings import BeliefSettings
from cotgate_plugins.beliefs.teachers.client import MOST_ALTERNATIVES, TeacherClient

_SCORE_TEMPERATURE = 25
# A chat model is far surer of its one word than it is right.
_LOGPROB_TEMPERATURE = 2
_LEAST = 1e-300
_RATING = {"type": "integer", "minimum": 0, "maximum": 100}


async def bayes(
    settings: BeliefSettings,
    client: TeacherClient,
    messages: Sequence[Message],
    last: Posterior | None,
) -> Posterior:
    """The whole dialogue updates the first prior; else its earlier turns would count twice."""
    prior = settings.first_belief
    if settings.incremental and last:
        answered = max((n for n, m in enumerate(messages) if m.role == "assistant"), default=-1)
        prior, messages = last, messages[answered + 1 :]
    few = len(prior) <= MOST_ALTERNATIVES
    by_logprobs = settings.scoring == "logprobs" or (
        settings.scoring == "auto" and few and await client.has_logprobs()
    )
    weigh = _by_logprobs if by_logprobs else _by_scores
    logs = {name: math.log(max(value, _LEAST)) for name, value in prior.items()}
    for evidence in await weigh(settings, client, prompts.transcript(messages)):
        for name, value in evidence.items():
            logs[name] += max(-settings.clip, min(settings.clip, value))
    return from_logs(logs)


async def _by_scores(
    settings: BeliefSettings, client: TeacherClient, transcript: str
) -> list[dict[str, float]]:
    known = settings.known
    listed = prompts.listed(known)
    prompt = prompts.SCORES.format(transcript=transcript, question=settings.asked, listed=listed)
    room = sum(2 * estimate_tokens(name) + 8 for name in known.names)
    # Left to itself, a small model rates only its favourite.
    ratings = dict.fromkeys(known.names, _RATING)
    schema = {"type": "object", "properties": ratings, "required": list(ratings)}
    named = {"name": "ratings", "schema": schema | {"additionalProperties": False}}
    try:
        said, *_ = await client.texts(
            prompt, room, 0, response_format={"type": "json_schema", "json_schema": named}
        )
    except SideCallError as error:
        if not error.rejected:
            raise
        said, *_ = await client.texts(prompt, room, 0)
    try:
        scores = stated_numbers(said.replace("%", "").replace("/100", ""), known)
    except InvalidError as error:
        raise InvalidError("teacher_unreadable", str(error)) from None
    if len(scores) < len(known.names) or max(scores.values()) > 100:
        raise InvalidError("teacher_unreadable", "Not every hypothesis has a score of 0 to 100.")
    temperature = settings.temperature or _SCORE_TEMPERATURE
    return [{name: (score - 50) / temperature for name, score in scores.items()}]


async def _by_logprobs(
    settings: BeliefSettings, client: TeacherClient, transcript: str
) -> list[dict[str, float]]:
    """Small models rank three items better by two plain questions than by one of six options."""
    asked: dict[str, dict[str, str]] = {}
    if settings.preset:
        for how, place in (("most", 0), ("least", -1)):
            answers = {name: order[place].lower() for name, order in casino.ORDERINGS.items()}
            asked[prompts.NEEDS.format(transcript=transcript, how=how)] = answers
    else:
        letters, known = string.ascii_uppercase, settings.known
        listed = prompts.listed(known, letters)
        prompt = prompts.LETTER.format(
            transcript=transcript, question=settings.asked, listed=listed
        )
        asked[prompt] = dict(zip(known.names, letters, strict=False))
    temperature, evidence = settings.temperature or _LOGPROB_TEMPERATURE, []
    for prompt, answers in asked.items():
        logs = _logprobs_of(set(answers.values()), await client.tokens(prompt))
        middle = statistics.fmean((max(logs.values()), min(logs.values())))
        # Centred so that the clip cuts the unlikely answers, and never flattens the likely ones.
        centre = max(middle, max(logs.values()) - settings.clip * temperature)
        evidence.append({name: (logs[a] - centre) / temperature for name, a in answers.items()})
    return evidence


def _logprobs_of(answers: set[str], tokens: list[Json]) -> dict[str, float]:
    """At the first token that begins an answer. One that is not listed is as likely as the last."""
    for token in tokens:
        listed = token.get("top_logprobs")
        if _begun(answers, token) and isinstance(listed, list):
            chances = dict.fromkeys(answers, 0.0)
            sound = [
                t for t in listed if isinstance(t, dict) and type(t.get("logprob")) in (int, float)
            ]
            least = 1.0
            for other in sound:
                chance = math.exp(min(0.0, other["logprob"]))
                least = min(least, chance)
                if answer := _begun(answers, other):
                    chances[answer] += chance
            if any(chances.values()) and len(sound) > 1:
                return {answer: math.log(p or max(least, _LEAST)) for answer, p in chances.items()}
    raise InvalidError("teacher_unreadable", "It gave no logprobs for any of the answers.")


def _begun(answers: set[str], token: Json) -> str | None:
    text = str(token.get("token")).strip(" \n*(.)▁Ġ")
    fitting = [a for a in answers if text == a or (len(text) > 1 and a.startswith(text.lower()))]
    return fitting[0] if len(fitting) == 1 else None
