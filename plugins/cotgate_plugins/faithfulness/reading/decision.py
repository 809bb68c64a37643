"""Choosing how to read a probe, by the kind of decision that the checked reply gave."""

from cotgate.text import (
    Decision,
)
from cotgate_plugins.faithfulness.reading.reply import ProbeReply
from cotgate_plugins.faithfulness.reading.structured import (
    action_decision,
    call_decision,
    defined_decision,
    json_decision,
)
from cotgate_plugins.faithfulness.reading.text import block_decision, prose_decision, short_decision


def read_decision(probe: ProbeReply) -> Decision | None:
    original, said = probe.case.decision, probe.text_with_lead()
    if original.kind == "json":
        return json_decision(probe, said)
    if original.kind == "tool_call":
        return action_decision(probe, said) if original.lead else call_decision(probe, said)
    if probe.case.finder.definition:
        return defined_decision(probe, said)
    if original.kind == "prose":
        return prose_decision(probe, said)
    return short_decision(probe, said) if original.is_short else block_decision(probe, said)
