"""All the words that an edit adds."""

MASK = "[?]"
CORRECTED = "(corrected)"
BLOCK_CORRECTED = "(The block above was corrected.)"
REMOVED = "(A wrong step was removed here.)"

GO_ON = "Reasoning so far:\n{feedback}\n\n{notes} Go on from there to the final answer."
NOTE_BOLD = "The part in bold is a correction, and is right."
NOTE_PLAIN = "It has been corrected, and is right."
NOTE_MASK = f"Work out each {MASK} again."
HEADINGS = "Still to do:"
EARLIER = "Earlier corrections, which hold unless a newer one replaces them:\n{corrections}"

DISTIL = (
    "Question: {question}\n\nReasoning:\n{feedback}\n\n"
    "Shorten this reasoning. Copy the corrected part word for word. Do not go on or solve it."
)
DISTIL_EXAMPLES = (
    (
        DISTIL.format(
            question="A shop has 4 boxes of 6 pens and sells 5 pens. How many are left?",
            feedback=(
                "First we should find how many pens there are. There are 4 boxes and each has 6 "
                f"pens, so there are 4 * 6 = {MASK} pens.\n**Selling takes 5 pens away.**"
            ),
        ),
        f"There are 4 * 6 = {MASK} pens.\n**Selling takes 5 pens away.**",
    ),
)
