"""The paper's training data: each part of an answer right after the reasoning that entails it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from cotgate.text import is_pleasantry, split_steps
from cotgate_plugins.disclosure.gates import GateError, SupportGate
from cotgate_plugins.disclosure.sentence_queue import PublicSentence, SentenceQueue
from cotgate_plugins.disclosure.sentences import Sentences
from cotgate_plugins.disclosure.settings import Tags


@dataclass
class Round:
    thought: list[str] = field(default_factory=list)
    said: list[PublicSentence] = field(default_factory=list)


async def align(
    conversation: Sequence[str], reasoning: str, answer: str, gates: list[SupportGate]
) -> list[Round]:
    """Each prefix of the answer follows the shortest prefix of the reasoning that supports it.

    Both keep their order and lose nothing. The last sentence that says something, and any that
    is never supported, come after all the reasoning.
    """
    splitter = Sentences()
    texts = [*splitter.feed(answer.strip()), splitter.flush()]
    sentences = [PublicSentence(text) for text in texts if text]
    real = (n for n, s in enumerate(sentences) if not (s.filler or is_pleasantry(s.text.strip())))
    last = max(real, default=0)
    queue = SentenceQueue(conversation, gates)
    for sentence in sentences[:last]:
        queue.push(sentence)
    rounds, steps = [Round()], split_steps(reasoning)
    early: list[PublicSentence] = []
    for step in steps[:-1]:
        rounds[-1].thought.append(step)
        await queue.think(step)
        early += [sentence async for sentence in queue.ready()]
        if queue.failure:
            raise GateError(queue.failure)
        # A block of filler alone would teach a model to stall.
        if not all(sentence.filler for sentence in early):
            rounds[-1].said, early = early, []
            rounds.append(Round())
    rounds[-1].thought.append(steps[-1])
    rounds[-1].said = [*early, *queue.pending, *sentences[last:]]
    return rounds


def trajectory(rounds: Sequence[Round], tags: Tags) -> str:
    return "\n".join(
        tags.think.around("".join(each.thought).strip())
        + "\n"
        + tags.speak.around("".join(sentence.text for sentence in each.said).strip())
        for each in rounds
    )


def first_content_share(rounds: Sequence[Round]) -> float:
    """How much of the reasoning comes before the first speak block."""
    sizes = [sum(map(len, each.thought)) for each in rounds]
    return sizes[0] / sum(sizes)
