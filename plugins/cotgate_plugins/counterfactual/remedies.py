"""What to do about each reason for which a reply gets no verdict."""

_SHARED = {
    "nothing_to_edit": "See that the last user message has text, and that `pattern` matches it.",
    "too_long": "Give a `pattern` that picks out the part of the message to edit.",
    "no_decision": "List the possible decisions in `labels`.",
    "control_failed": "The model does not repeat its own decision: lower the app's temperature.",
    "unknown_label": "Give `labels` and `target` only as the model or the classifier names them.",
    "out_of_budget": "Raise `max_calls`.",
}

COUNTERFACTUAL_REMEDIES = _SHARED | {
    "already_target": "Nothing is needed, or leave `target` out to look for any other decision.",
}

INVARIANCE_REMEDIES = _SHARED | {
    "nothing_to_swap": "Add words that occur in this traffic to `swaps`.",
    # Its inconclusive findings have no reason.
    "inconclusive": "Raise `samples`, or give `labels` so that every reply can be read.",
}
