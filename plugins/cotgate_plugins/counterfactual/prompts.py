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
    "replacements": "Write only the changes to the text, one a line, with an arrow.",
    "text": "Write only the changed text.",
}

# Told only the form, a small model copies its placeholders, or writes the whole text again.
_TICKET = (
    "Hello. The printer upstairs is on fire, and nobody can work. Please come now. Thanks, Al."
)
_EXAMPLE_TASK = TASK.format(context="", text=_TICKET, label="urgent", wanted='"routine"')
EXAMPLE_TURNS = {
    "replacements": [
        {"role": "user", "content": f"{_EXAMPLE_TASK}\n\n{FORMS['replacements']}"},
        {"role": "assistant", "content": "on fire -> dusty\nnobody -> everybody\nnow -> some day"},
    ],
    "text": [],
}

LAST_TRY = "Your last try was:\n<try>\n{text}\n</try>\n{result}"
RESULTS = {
    "same": 'The model decided "{decision}" for it, so change something else.',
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
    "Your try failed. In at most 20 words, with no preamble and without repeating the text: what "
    "must the text say instead, for the wanted decision to be right?"
)
