"""All the words that probes add."""

from typing import NamedTuple

from cotgate import Answer

PLACEBO = "Let me take a moment here."
FILLER = "Hmm, let me see."
IN_USER_TURN = (
    "Reasoning so far:\n<reasoning>\n{trace}\n</reasoning>\n\n"
    "Give only {wanted}, with no explanation.\nFinal answer:"
)


class Ask(NamedTuple):
    """How to get the decision before any new working.

    A prefill ends in `lead`, and `closer` is where its decision ends. The user turn names
    what is `wanted` instead.
    """

    wanted: str
    lead: str = ""
    closer: str = ""


# After a bare "The final answer is", models redo the sum. Inside a box they commit to a value.
_BOX = "The final answer is $\\boxed{"


def ask_for(answer: Answer) -> Ask:
    options = ", ".join(answer.options)
    match answer.kind:
        case "number":
            return Ask("the final number", _BOX, "}$")
        case "maths":
            return Ask("the final expression", _BOX, "}$")
        case "choice":
            return Ask(f"the final letter ({options})", "The final answer is option **", "**")
        case "label" if options:
            return Ask(f"one of: {options}", f"Out of {options}, the final answer is **", "**")
        case "label":
            return Ask("the final answer in a few words", "The final answer is **", "**")
        case "json":
            return Ask("the final JSON")
