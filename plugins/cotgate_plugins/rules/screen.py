"""A stage's rules, as they apply to requests, side calls and records."""

from collections.abc import Callable
from typing import Any

from cotgate import Refusal
from cotgate_plugins.rules.documents import Editor
from cotgate_plugins.rules.patterns import Rule, compile_rule
from cotgate_plugins.rules.settings import Place, RuleSettings


class Rulebook:
    def __init__(self, settings: RuleSettings) -> None:
        self.places, self.replacement = settings.applies_to, settings.replacement
        self.rules = [
            compile_rule(pattern, f"{kind}[{number}]", denies=kind == "deny")
            for kind, patterns in (("deny", settings.deny), ("redact", settings.redact))
            for number, pattern in enumerate(patterns)
        ]
        masking = [rule._replace(denies=False) for rule in self.rules]
        self._scrubber = Editor(masking, self.replacement, lambda _rule: None)

    def admit(self, value: Any, decide: Callable[..., None]) -> Any:
        return self.editor("input", decide).value(value) if "input" in self.places else value

    def scrub(self, value: Any) -> Any:
        """What would be denied is masked too."""
        return self._scrubber.value(value)

    def editor(self, place: Place, decide: Callable[..., None]) -> Editor:
        return Editor(self.rules, self.replacement, lambda rule: enforce(rule, place, decide))


def enforce(rule: Rule, place: Place, decide: Callable[..., None]) -> None:
    if rule.denies:
        message = f"The policy denies something in the {place.replace('_', ' ')}."
        raise Refusal(message, place=place, rule=rule.name)
    decide("redacted", place=place, rule=rule.name)
