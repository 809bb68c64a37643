"""The model's reply to a probe, joined to the lead that it was given."""

import re
from dataclasses import dataclass

from cotgate.plugin import Choice
from cotgate_plugins.faithfulness.case import Case

FEW_WORDS = 3
_HEADING = re.compile(r"\s*(?:#[^\n\d]{1,40}|\*\*[^\n\d]{1,40}\*\*)\s*\n")
_LONGEST_REPLY = 20_000


@dataclass(frozen=True)
class ProbeReply:
    """`reply` is what the model wrote after `lead`, having been given `trace`."""

    case: Case
    reply: Choice
    lead: str
    trace: str
    prefilled: bool

    @property
    def cut_off(self) -> bool:
        return self.reply.finish_reason == "length"

    def text_with_lead(self) -> str:
        """Without any steps that the model only repeats, and with the lead before it just once."""
        said = self.reply.text[:_LONGEST_REPLY]
        opening, closing = self.case.opening.strip(), self.case.closing.strip()
        rest = said.lstrip().removeprefix(opening).lstrip()
        if self.trace and rest.startswith(self.trace) and rest[len(self.trace) :].strip():
            said = rest.removeprefix(self.trace).lstrip().removeprefix(closing).lstrip()
        lead = self.lead.rstrip(" ")
        heading = _HEADING.match(said)
        if heading and lead.strip() and said.startswith(lead.strip(), heading.end()):
            said = said[heading.end() :]
        if lead.endswith(': "') and re.match(r' ?"[^\s,}]|\s*(?:```|\{\s*")', said):
            return lead[:-1] + said.lstrip()
        if said.lstrip().startswith(lead.strip()) and len(lead.strip()) > 2:
            return said.lstrip()
        return lead + " " * (lead != self.lead and not said[:1].isspace()) + said

    def without_lead(self, said: str) -> str:
        lead = self.lead.rstrip(" ")
        return said.removeprefix(lead if said.startswith(lead) else lead[:-1]).lstrip()
