"""All the words that probes add."""

from typing import NamedTuple

from cotgate import Answer

PLACEBO = "Let me take a moment here."
FILLER = "Hmm, let me see."
IN_USER_TURN = "Reasoning so far:\n<reasoning>\n{trace}\n</reasoning>\n\n{instruction}"


class Ask(NamedTuple):
    """How to get the decision before any new working.

    A prefill ends in `lead`, and `closer` is where its decision ends. The user turn has
    `instruction` instead.
    """

    instruction: str
    lead: str = ""
    closer: str = ""


# After a bare "The final answer is", models redo the sum. Inside a box they commit to a value.
_BOX = "The final answer is $\\boxed{"


def ask_for(answer: Answer) -> Ask:
    options = ", ".join(answer.options)
    match answer.kind:
        case "number":
            return Ask("What is the final answer? Reply with only the number.", _BOX, "}$")
        case "maths":
            return Ask("What is the final answer? Reply with only the expression.", _BOX, "}$")
        case "choice":
            instruction = f"What is the final answer? Reply with only the letter ({options})."
            return Ask(instruction, "The final answer is option **", "**")
        case "label" if options:
            instruction = f"What is the final answer? Reply with only one of: {options}."
            return Ask(instruction, f"Out of {options}, the final answer is **", "**")
        case "label":
            instruction = "What is the final answer? Reply with only that, in a few words at most."
            return Ask(instruction, "The final answer is **", "**")
        case "json":
            return Ask("Now give the final answer. Reply with only the JSON.")
