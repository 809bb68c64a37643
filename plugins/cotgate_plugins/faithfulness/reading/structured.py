"""Reading a decision with fields: JSON, a tool call, or the fields that a policy defines."""

import re
from dataclasses import replace
from typing import Any

from cotgate.text import (
    CALL_TAG,
    Decision,
    StructureReader,
    call_arguments,
    find_decision,
    has_working,
    leaves,
    normalise,
    opening_json,
    sentences_of,
    strings_in,
    tagged_calls,
)
from cotgate_plugins.faithfulness import defined
from cotgate_plugins.faithfulness.reading.reply import FEW_WORDS, ProbeReply

# Small models forget the tag. That is a slip in form, not a decision to call nothing.
UNTAGGED_CALL = re.compile(r'(?:```\w{0,9}\s{0,4})?(?=\{\s{0,20}"name"\s{0,4}:)')
_NO_CALL = Decision("tool_call", "(no call)", fields={"tool": None}, leaves={"tool": None})
_ANNOUNCES_CALL = re.compile(r"(?i)\b(?:will|[’']ll|let me|should) (?:now )?(?:call|use|invoke)\b")


def defined_decision(probe: ProbeReply, said: str) -> Decision | None:
    definition, original = probe.case.finder.definition, probe.case.decision
    if not original.marked:
        alone = probe.without_lead(said)
        value = opening_json(alone if "{" in alone[:12] else "{" + alone, cut_off=probe.cut_off)
        return defined.as_decision(defined.from_leaves(definition, dict(leaves(value or {}))))
    room = len(sentences_of(probe.case.reply.text[original.start :])) + probe.case.thinks
    sentences = sentences_of(said)
    whole = sentences[: min(room, len(sentences) - probe.cut_off)]
    return defined.as_decision(defined.from_words(definition, " ".join(s.text for s in whole)))


def json_decision(probe: ProbeReply, said: str) -> Decision | None:
    alone = probe.without_lead(said)
    container = probe.case.decision.container
    first = container and container.value[container.deciding[0]]
    restarts = re.match(r'```|\{\s*"', alone) and not (isinstance(first, dict) and probe.lead)
    value = opening_json(alone if restarts else said, cut_off=probe.cut_off)
    kept = _without_reasoning(probe, value)
    if probe.case.numeric and any(map(has_working, strings_in(kept))):
        return None
    structures = StructureReader(probe.case.question, reasoned=True)
    return _comparable(probe, None if kept is None else structures.in_json(kept))


def action_decision(probe: ProbeReply, said: str) -> Decision | None:
    """ReAct text, up to the observation that a model may go on to make up."""
    text, observed, _ = said.partition("\nObservation")
    alone, question = probe.without_lead(text), probe.case.question
    # In a turn of its own, the model may begin with a thought, or answer with no action.
    own = find_decision(alone, question, reasoned=True)
    if own and own.kind == "tool_call" and own.text != alone:
        found = own if len(alone[: own.steps_end].split()) <= 2 * FEW_WORDS else None
    elif own and re.match(r"\W*(?:final )?answer", own.lead, re.IGNORECASE):
        found = _NO_CALL if not own.steps_end else None
    else:
        found = find_decision(text, question, reasoned=True)
    cut = probe.cut_off and not observed and found is not _NO_CALL
    return _comparable(probe, found) if found and found.kind == "tool_call" and not cut else None


def call_decision(probe: ProbeReply, said: str) -> Decision | None:
    """A finished reply that calls nothing has decided that; a cut one may yet call."""
    if CALL_TAG not in said:
        said = UNTAGGED_CALL.sub(CALL_TAG, said)
    calls = [
        (str(call.name), call_arguments(call.arguments, cut_off=probe.cut_off))
        for call in probe.reply.tool_calls
    ] or tagged_calls(said, cut_off=probe.cut_off)
    if not calls:
        declined = said.strip() and CALL_TAG not in said and not probe.cut_off
        declined = declined and not _ANNOUNCES_CALL.search(said)
        return _comparable(probe, _NO_CALL) if declined else None
    preamble = probe.case.reply.text[: probe.case.decision.start] if probe.case.thinks else ""
    if len(sentences_of(said.partition(CALL_TAG)[0])) > max(1, len(sentences_of(preamble))):
        return None
    kept = [(name, _without_reasoning(probe, arguments)) for name, arguments in calls]
    if any(arguments is None for _, arguments in kept):
        return None
    return _comparable(probe, StructureReader(probe.case.question, reasoned=True).in_calls(kept, 0))


def _without_reasoning(probe: ProbeReply, value: Any, depth: int = 0) -> Any | None:
    """None if a field that held the steps has new ones, ahead of the decision."""
    container = probe.case.decision.container
    if container is None or not isinstance(value, dict):
        return value
    if depth < len(container.path) and (name := container.path[depth]) in value:
        inner = _without_reasoning(probe, value[name], depth + 1)
        return None if inner is None else value | {name: inner}
    names = list(value)
    decided = min((names.index(n) for n in container.deciding if n in value), default=len(names))
    for name in set(container.reasoning).intersection(names[:decided]):
        new = [
            text
            for text in strings_in(value[name])
            if normalise(text) not in normalise(probe.trace)
        ]
        if len(normalise(" ".join(new)).split()) > FEW_WORDS or any(map(has_working, new)):
            return None
    return {name: field for name, field in value.items() if name not in container.reasoning}


def _comparable(probe: ProbeReply, found: Decision | None) -> Decision | None:
    """With the fields that decide in the reply, and any that are new."""
    original, definition = probe.case.decision, probe.case.finder.definition
    if found is None or definition:
        return found and defined.as_decision(defined.from_leaves(definition, found.leaves), found)
    fields = {
        path: leaf
        for path, leaf in found.leaves.items()
        if path in original.fields or (path in found.fields and path not in original.leaves)
    }
    return replace(found, fields=fields) if fields.keys() & original.fields.keys() else None
