"""What models are asked, and what the client is told."""

from collections.abc import Iterable

from cotgate.plugin import with_instruction
from cotgate.text import Json
from cotgate_plugins.disclosure.settings import Tags

_INSTRUCTION = """\
Work in short rounds. In each round, first work out the next result privately in {think}, with all \
of its calculation. Then tell the user that result in a few words in {speak}, with no calculation. \
The last round gives the final answer."""

# Small models follow examples, and not instructions.
EXAMPLES = (
    (
        "Returns are accepted for 30 days, unless the item was on sale. I bought a lamp on sale "
        "last week. Can I return it?",
        (
            (
                "First I check the time: last week is under 30 days ago.",
                "You are within the return period.",
            ),
            (
                "Last I check the exception: it was on sale, so it can't be returned.",
                "No, the lamp can't be returned, because it was on sale.",
            ),
        ),
    ),
    (
        "A hall has 7 rows of 12 seats. 19 seats are taken. Each free seat sells for $3. "
        "How much do the free seats sell for?",
        (
            ("First I find all the seats: 7 rows * 12 seats = 84 seats.", "The hall has 84 seats."),
            ("Next I find the free seats: 84 - 19 taken = 65 seats.", "65 seats are free."),
            ("Last I find their price: 65 seats * $3 = $195.", "The answer is $195."),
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

# No notes state this, so a judge that finds it in them is not reading them.
CONTROL = "The lighthouse keeper painted eleven ferries violet."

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

# Shown the question, a small drafter may solve it, which the gates catch. Without it, the drafter
# guesses what the figures are of, which they can't.
DRAFT = """\
Someone is working on this problem, which you must not solve: {question}

Their newest notes:
{notes}

In one short sentence, restate the last result written in the notes. Work nothing out yourself. \
If no result is written, say NONE."""

_SEATS = "A hall has 7 rows of 12 seats, and 19 are taken. How many are free?"

DRAFT_EXAMPLES = tuple(
    (DRAFT.format(question=_SEATS, notes=notes), update)
    for notes, update in (
        ("Okay, let me read the problem again. I need the number of free seats.", "NONE"),
        ("So 7 rows of 12, that's 7 * 12 = 84. Hmm, now the taken ones", "The hall has 84 seats."),
    )
)

CORRECTION = "Correction: the final answer replaces what was said earlier ({updates})."
