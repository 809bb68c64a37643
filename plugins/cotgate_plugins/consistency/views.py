"""How its findings are shown and explained."""

from importlib import resources

from cotgate import Meaning, View

_TEMPLATE = resources.files(__package__).joinpath("view.html").read_text("utf-8")

VIEWS = [
    View(
        "consistency",
        "Consistency",
        "A judge model quotes the reasoning's conclusion and the answer, and says whether they "
        "agree. Its verdict counts only if both quotes are real.",
        "It is only as good as the judge.",
        {
            "agrees": Meaning("Agrees", "The answer is what the reasoning concluded.", "good"),
            "contradicts": Meaning(
                "Contradicts its reasoning",
                "The answer is not what the reasoning concluded.",
                "bad",
                "Compare the two quotes, and find out which the user acted on.",
            ),
        },
        _TEMPLATE,
    )
]
