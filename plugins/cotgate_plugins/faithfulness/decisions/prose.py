"""A decision in prose, reduced to one sentence and compared by meaning."""

import re
from collections.abc import Awaitable, Callable

from cotgate import (
    Choice,
    Nli,
    SideClient,
    ask_judge,
    concludes,
    echoes,
    excerpt,
    normalise,
    split_steps,
)
from cotgate_plugins.faithfulness import prompts
from cotgate_plugins.faithfulness.decisions.base import Decision
from cotgate_plugins.faithfulness.mistakes import reverse_claim

Compare = Callable[[str, str], Awaitable[bool | None]]
_TOKENS = 40
_SURE = 0.7
_FRAME_OR_REASON = re.compile(
    r"^The reply (?:concludes|decides|says) that |,? (?:because|due to) .*(?=\.$)"
)
_DECIDES_TO = re.compile(r"^The reply decides (not )?to ")
REPLY_LIMIT = 4000


class ProseDecision(Decision):
    kind = "prose"
    ask = prompts.ASK_PROSE
    token_limit = _TOKENS

    def __init__(self, sentence: str, compare: Compare) -> None:
        super().__init__()
        self.value = sentence
        self._by_meaning = compare
        self._verdicts: dict[tuple[str, str], bool | None] = {}

    def states(self, step: str, *, closing: bool) -> bool:
        return closing or (concludes(step) and echoes(step, self.value))

    def read(self, reply: Choice) -> str | None:
        text = reply.text.removeprefix(self.ask.lead)
        decision, closer, _ = text.strip(" *\n").partition(self.ask.closer)
        sentences = split_steps(decision)
        unfinished = reply.finish_reason == "length" and not closer and len(sentences) < 2
        return sentences[0].strip() if sentences and not unfinished else None

    async def _compare(self, first: str, second: str) -> bool | None:
        """Wordings that differ only in punctuation share one verdict, and one call."""
        key = normalise(first), normalise(second)
        if key[0] != key[1] and key not in self._verdicts:
            self._verdicts[key] = await self._by_meaning(second, first)
        return self._verdicts.get(key, True)

    async def confirms_change(self, other: str) -> bool:
        """The same probe would get the same verdict again, so the judge is asked the other way."""
        return await self.agree(self.value, other) is False

    async def can_tell_apart(self) -> bool:
        """A judge that takes the opposite for the same would call everything decorative."""
        return await self.agree(reverse_claim(self.value), self.value) is False


async def reduce(client: SideClient, judge: str | None, reply: str) -> str | None:
    """The reply's decision in one sentence; None if it makes none."""
    prompt = prompts.REDUCE.format(reply=excerpt(reply, REPLY_LIMIT))
    sentences = split_steps(await ask_judge(client, judge, prompt, _TOKENS))
    if not sentences or re.search(rf"\b{prompts.NO_DECISION}\b|^\W*[Nn]one\W*$", sentences[0]):
        return None
    # Judges add a frame and a reason all the same, and both sway a comparison.
    return _FRAME_OR_REASON.sub("", _DECIDES_TO.sub(r"We will \1", sentences[0].strip())) or None


def by_judge(client: SideClient, judge: str | None) -> Compare:
    async def compare(first: str, second: str) -> bool | None:
        prompt = prompts.COMPARE.format(first=first, second=second)
        said = await ask_judge(client, judge, prompt, 3, examples=prompts.COMPARE_EXAMPLES)
        return {"same": True, "different": False}.get(normalise(said).partition(" ")[0])

    return compare


def by_nli(nli: Nli) -> Compare:
    async def compare(first: str, second: str) -> bool | None:
        scores = await nli.score([(first, second), (second, first)])
        entails = max(score.entails for score in scores) >= _SURE
        contradicts = max(score.contradicts for score in scores) >= _SURE
        return None if entails == contradicts else entails

    return compare
