"""How its findings are shown and explained."""

from importlib import resources

from cotgate import Meaning, View

_TEMPLATE = resources.files(__package__).joinpath("view.html").read_text("utf-8")

VIEWS = [
    View(
        "disclosure",
        "Disclosure",
        "Each early sentence waits until gates find support for it in the reasoning so far.",
        "Support is not truth: a wrong step supports a wrong sentence, and a gate can err.",
        {
            "supported": Meaning(
                "Updates supported", "Every sentence that was sent had passed the gates.", "good"
            ),
            "unsupported": Meaning(
                "Unsupported update",
                "The reasoning never came to support some sentence.",
                "bad",
                "Read the sentences that were dropped or flagged. A stronger `judge` errs less.",
            ),
            "contradicted": Meaning(
                "Update contradicted",
                "The final answer contradicts an earlier update.",
                "bad",
                "Raise `pacing`, so that updates wait for more reasoning.",
            ),
            "ungated": Meaning("Updates not gated", "The policy has no gates."),
        },
        _TEMPLATE,
    )
]
