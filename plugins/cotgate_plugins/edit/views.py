"""How its findings are shown and explained."""

from importlib import resources

from cotgate import Meaning, View

_TEMPLATE = resources.files(__package__).joinpath("view.html").read_text("utf-8")

VIEWS = [
    View(
        "edit",
        "Edit",
        "Someone corrected a step, and the model went on from there. The new reply is searched for "
        "the old and the new version.",
        "It shows whether the correction was kept, not whether it was right.",
        {
            "kept": Meaning("Correction kept", "The model went on with the correction.", "good"),
            "reverted": Meaning(
                "Correction dropped",
                "The model went back to what was corrected.",
                "bad",
                "Edit again, and say in the step why the old version is wrong.",
            ),
            "unclear": Meaning("Unclear", "The reply names both versions, or neither."),
        },
        _TEMPLATE,
        revises=True,
    )
]
