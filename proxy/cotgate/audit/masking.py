"""Keeping what a config's policies redact out of an audit's files."""

import msgspec

from cotgate.audit.plan import Plan
from cotgate.audit.result import Result
from cotgate.batch.items import Item
from cotgate.pipeline.exchange import Attempt, Exchange
from cotgate.pipeline.redaction import masking, redacted_finding, terms_of
from cotgate.pipeline.reply import Choice, Reply
from cotgate.pipeline.request import Request

_TEXTS = ("id", "error", "question", "reasoning", "answer", "expected")


def masked(result: Result, item: Item, plan: Plan) -> Result:
    """As the record of such an exchange would be, under the policy of its model."""
    model = result.model or ""
    terms = terms_of([plan.setup.policies.select(None, model)])
    if not terms.screenings:
        return result
    request = Request(item.request | {"messages": item.messages})
    reply = Reply(choices=[Choice(text=result.answer, reasoning=result.reasoning)])
    exchange = Exchange(request, attempts=[Attempt(model, "", "auto", request, reply)], terms=terms)
    texts = [getattr(result, name) for name in _TEXTS]
    exchange.learned = terms.learn(texts)
    findings = [
        redacted_finding(finding, exchange, spec.facts, spec.codes)
        for spec, finding in zip(plan.specs, result.findings, strict=True)
    ]
    terms = masking(exchange)
    for finding in findings:
        finding.detail = terms.scrub(msgspec.to_builtins(finding.detail))
    changes = dict(zip(_TEXTS, terms.scrub(texts), strict=True))
    return msgspec.structs.replace(result, findings=findings, **changes)
