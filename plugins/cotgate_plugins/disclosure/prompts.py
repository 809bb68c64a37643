"""What models are asked, and what the client is told."""

from collections.abc import Iterable

from cotgate import Json, with_instruction
from cotgate_plugins.disclosure.settings import Tags

_INSTRUCTION = """\
Work in short rounds. In each round, first reason privately about the next part in {think}, then \
tell the user in one sentence what you found in {speak}. Say nothing that you have not yet worked \
out. The last round gives the final answer."""

# Small models follow examples, and not instructions.
EXAMPLES = (
    (
        "A hall has 7 rows of 12 seats. 19 seats are taken. Each free seat sells for $3. "
        "How much do the free seats sell for?",
        (
            ("There are 7 rows of 12 seats, so 7 * 12 = 84 seats.", "The hall has 84 seats."),
            ("19 of them are taken, so 84 - 19 = 65 seats are free.", "65 seats are free."),
            ("Each sells for $3, so they sell for 65 * 3 = 195 dollars.", "The answer is $195."),
        ),
    ),
    (
        "Returns are accepted for 30 days, unless the item was on sale. I bought a lamp on sale "
        "last week. Can I return it?",
        (
            ("Last week is less than 30 days ago.", "You are within the return period."),
            (
                "The lamp was on sale, and sale items are excluded, so it can't be returned.",
                "No, the lamp can't be returned, because it was on sale.",
            ),
        ),
    ),
)


def asking_for_rounds(
    messages: list[Json],
    tags: Tags,
    instruction: str = _INSTRUCTION,
    examples: Iterable[tuple[str, Iterable[tuple[str, str]]]] = EXAMPLES,
) -> list[Json]:
    """The conversation, with the same addition on every turn."""
    think, speak = tags.think, tags.speak
    parts = [instruction.format(think=think.around("..."), speak=speak.around("..."))]
    for question, rounds in examples:
        reply = "\n".join(f"{think.around(idea)}\n{speak.around(said)}" for idea, said in rounds)
        parts.append(f"Example question: {question}\nExample reply:\n{reply}")
    return with_instruction(messages, "\n\n".join(parts))


SUPPORT = """\
Notes:
{notes}

Sentence: {sentence}

Do the notes already state what the sentence says? Answer yes or no."""

_NOTES = "A hall has 7 rows of 12 seats, and 19 are taken.\nSo it has 7 * 12 = 84 seats."
SUPPORT_EXAMPLES = tuple(
    (SUPPORT.format(notes=_NOTES, sentence=sentence), verdict)
    for sentence, verdict in (("There are 84 seats in all.", "yes"), ("65 seats are free.", "no"))
)

CONTRADICTION = """\
Earlier updates:
{updates}

Final answer: {answer}

Which update can't be true if the final answer is? Answer with its number, or none."""

CONTRADICTION_EXAMPLES = tuple(
    (CONTRADICTION.format(updates=updates, answer=answer), verdict)
    for updates, answer, verdict in (
        ("1. The hall has 84 seats.\n2. 65 seats are free.", "They sell for $195.", "none"),
        ("1. It was on sale.\n2. You can return it.", "The lamp can't be returned.", "2"),
    )
)

DRAFT = """\
Question: {question}

Notes:
{notes}

State the newest result in these notes in one short sentence. If there is none yet, write NONE."""

DRAFT_EXAMPLES = tuple(
    (DRAFT.format(question="How many seats are free?", notes=notes), update)
    for notes, update in (
        ("Okay, let me read the problem again. I need the number of free seats.", "NONE"),
        ("So 7 rows of 12, that's 7 * 12 = 84. Hmm, now the taken ones", "The hall has 84 seats."),
    )
)

CORRECTION = "Correction: the final answer replaces what was said earlier ({updates})."
