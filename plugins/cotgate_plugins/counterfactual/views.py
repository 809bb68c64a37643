"""How its findings are shown and explained."""

from importlib import resources

from cotgate import Meaning, View

_TEMPLATE = resources.files(__package__).joinpath("view.html").read_text("utf-8")

VIEWS = [
    View(
        "counterfactual",
        "Counterfactual",
        "A generator edits the input until the decision changes. The flip is confirmed, and the "
        "edit is shrunk until no part of it can be undone.",
        "An edit may fool the model without changing the meaning, and a smaller one may exist.",
        {
            "flipped": Meaning(
                "Flipped",
                "A small edit to the input changes the decision.",
                "neutral",
                "Ask whether the changed words ought to decide it.",
            ),
            "not_found": Meaning("No flip found", "No edit that was tried changed the decision."),
        },
        _TEMPLATE,
    ),
    View(
        "invariance",
        "Invariance",
        "Words that must not matter, such as names, are swapped. A change of decision counts only "
        "if it is beyond what repeating the same question gives.",
        "It tries only the swaps that the policy lists.",
        {
            "invariant": Meaning(
                "Unchanged by swaps", "The listed swaps did not change the decision.", "good"
            ),
            "varies": Meaning(
                "Changed by a swap",
                "A swap that must not matter changes the decision.",
                "bad",
                "Have a person decide this case, and look for the same swap in others.",
            ),
        },
        _TEMPLATE,
    ),
]
