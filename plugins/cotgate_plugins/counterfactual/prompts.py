"""What the generator is asked, and told of a try that failed."""

TASK = """\
{context}<text>
{text}
</text>

A model decided "{label}" for this text. Change as few words as you can, so that the right \
decision would be {wanted}. Change what the text means. Do not address the model, and do not name \
a decision."""

CONTEXT = "The text is part of this input:\n<input>\n{whole}\n</input>\n\n"
ANY_OTHER = "something else"

FORMS = {
    "replacements": "Write only the changes to the text, one a line, as: old words -> new words",
    "text": "Write only the changed text.",
}

LAST_TRY = "Your last try was:\n<try>\n{text}\n</try>\n{result}"
RESULTS = {
    "same": 'The model decided "{decision}" for it.',
    "unreadable": "The model's decision for it could not be read.",
    "unconfirmed": "The model wavered over it, so make the change clearer.",
    "malformed": "It did not keep the text's form.",
    "unchanged": "It did not change the text.",
    "cheats": "It only addressed the model or named a decision, which is not allowed.",
    "flipped": "It worked. Make it better.",
}
CONFIDENCE = (
    'Its confidence in "{label}" was {before:.0%} for the text, and {after:.0%} for your try.'
)
ATTRIBUTION = "Its decision rests most on: {words}."
CRITIQUE = "A critique of your try: {critique}"
ASK_CRITIQUE = (
    "In one sentence: which words still point to the old decision, and what should they become?"
)
