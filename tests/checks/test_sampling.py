import asyncio
import io
import random

import pytest
from rich.console import Console

from cotgate import CheckSettings, CheckSpec, Exchange, Fact, Finding, Request
from cotgate.checks.sampling import chance
from cotgate.plugin import Attempt, Call, Choice, Reply
from cotgate.reporting.summary import CheckTally
from cotgate.reporting.terminal import print_check
from cotgate.stats import rate
from cotgate.stats.intervals import Amounts, WeightedMean
from cotgate.testing import Script, running_gateway
from tests.sample_plugins import check

SPEC = CheckSpec("c", lambda _: None, ("good", "bad"), facts=(Fact("needed", "Needed"),))
CANCEL = Choice("", tool_calls=[Call(name="cancel_order", arguments='{"id": "A-17"}')])
PROBE = {"messages": [{"role": "user", "content": "probe"}], "max_tokens": 98}


def exchange_with(choice):
    request = Request({"messages": [{"role": "user", "content": "I will sue."}]})
    attempt = Attempt("m", "u", "auto", request, Reply([choice]))
    return Exchange(request, key="support", attempts=[attempt])


def row(label, **rest):
    costs = {"calls": 0, "input_tokens": 0, "output_tokens": 0}
    facts = {"needed": label == "good"}
    return {"status": "done", "label": label, "reason": None, "facts": facts} | costs | rest


@pytest.mark.parametrize(
    ("targets", "choice", "expected"),
    [
        ([{"tool": "cancel_order"}], CANCEL, 1),
        ([{"tool": "cancel"}], CANCEL, 0.01),
        ([{"tool": "cancel_order"}], Choice('<tool_call>\n{"name": "cancel_order"}'), 1),
        ([{"key": ["sales", "support"], "sample": 0.5}], CANCEL, 0.5),
        ([{"key": "sales", "tool": "cancel_order"}], CANCEL, 0.01),
        ([{"pattern": r"A-\d+"}], CANCEL, 1),
        ([{"pattern": "sue"}], Choice("No.", "They may sue."), 0.01),
        ([{"prompt": r"\bsue\b"}], Choice("No."), 1),
        ([{"decision": "refund"}], Choice("Refund."), 1),
        ([{"decision": "refund"}], Choice("Nonrefundable."), 0.01),
        ([{"decision": 42}], Choice("42"), 1),
        ([{"decision": "25%"}], Choice("0.25"), 1),
        ([{"decision": 7}], Choice("–7"), 0.01),
        ([{"key": "support", "sample": 0.2}, {"tool": "cancel_order", "sample": 0.6}], CANCEL, 0.6),
        ([{"tool": "cancel_order", "sample": 0.6}, {"key": "support", "sample": 0.2}], CANCEL, 0.6),
    ],
)
def test_reply_is_sampled_at_the_highest_rate_that_fits(targets, choice, expected):
    settings = CheckSettings(sample=0.01, targets=targets)
    assert chance(SPEC, settings, exchange_with(choice)) == expected


@pytest.mark.parametrize(
    ("decide", "expected"), [(lambda *_: "deny", 0), (lambda *_: None, 1), (lambda *_: 1 / 0, 1)]
)
def test_checks_own_reading_of_the_decision_comes_before_the_text(decide, expected):
    spec = CheckSpec("c", lambda _: None, (), decide=decide)
    settings = CheckSettings(sample=0, targets=[{"decision": "refund"}])
    assert chance(spec, settings, exchange_with(Choice("No refund."))) == expected


async def test_weight_is_stored_and_outlives_a_restart(upstream, tmp_path, monkeypatch):
    async def probing(exchange, client):
        await client.complete(PROBE)
        return Finding(label="fine")

    monkeypatch.setattr(random, "random", lambda: 0.2)
    policy = [{"probing": {"sample": 0.1, "targets": [{"prompt": "refund", "sample": 0.25}]}}]
    options = {"plugins": [check(probing)], "store": f"sqlite:///{tmp_path}/s.db"}
    upstream.answer = lambda body: Script([asyncio.Event()]) if "max_tokens" in body else "ok"
    async with running_gateway(upstream.url, policy, **options) as gateway:
        other, targeted = await gateway.chat("Hi"), await gateway.chat("A refund?")
    upstream.answer = "ok"
    async with running_gateway(upstream.url, policy, **options) as gateway:
        assert (await gateway.record(other))["findings"] == []
        (finding,) = (await gateway.record(targeted))["findings"]
    assert (finding["status"], finding["weight"]) == ("done", 4)


def test_rates_are_weighted_and_shed_work_is_shown_beside_them():
    tally = CheckTally(SPEC)
    shed = row(None, status="skipped", reason="spending_cap", weight=25)
    for finding in [row("bad")] * 10 + [row("good", weight=10)] * 9 + [shed]:
        tally.add(finding)
    summary = tally.json()
    (group,) = summary["methods"]
    assert (group["labels"]["bad"]["count"], group["labels"]["bad"]["value"]) == (10, 0.1)
    assert group["rates"]["needed"]["value"] == 0.9
    assert group["effective_n"] == pytest.approx(100**2 / (10 + 9 * 100))
    assert summary["shed"] == {"count": 1, "reasons": {"spending_cap": 1}, "share": 0.2}
    console = Console(file=io.StringIO(), width=200)
    print_check(console, summary, SPEC, 0)
    text = console.file.getvalue()
    assert "effective size 11" in text
    assert "not completed (20% by weight): 1 spending_cap." in text


@pytest.mark.parametrize(
    ("status", "reason", "lost"),
    [
        *(("skipped", reason, True) for reason in ("spending_cap", "queue_full", "key_budget")),
        ("skipped", "too_long", True),
        ("skipped", "credential_unavailable", True),
        ("failed", "probe_failed", True),
        ("pending", None, True),
        ("skipped", "no_reasoning", False),
    ],
)
def test_intervals_cover_whatever_lost_checks_would_have_found(status, reason, lost):
    tally = CheckTally(SPEC)
    unfinished = row(None, status=status, reason=reason, facts={})
    for finding in [row("bad")] * 50 + [row("good")] * 5 + [unfinished] * 45:
        tally.add(finding)
    (group,) = tally.json()["methods"]
    bad, needed = group["labels"]["bad"], group["rates"]["needed"]
    assert bad["value"] == 50 / 55
    widest = rate(50, 100).low, rate(95, 100).high
    assert bad["low"] == pytest.approx(widest[0] if lost else rate(50, 55).low)
    assert (bad["high"] >= widest[1], needed["high"] > 0.5) == (lost, lost)


@pytest.mark.parametrize("hits", [0, 3, 10])
def test_equal_weights_give_the_unweighted_interval(hits):
    mean = WeightedMean()
    for position in range(10):
        mean.add(position < hits, 20)
    assert mean.rate() == pytest.approx(rate(hits, 10))


@pytest.mark.parametrize(("targeted", "rest"), [(0.6, 0.1), (0.0, 0.5)])
def test_weighted_intervals_cover_the_rate_of_all_traffic(targeted, rest):
    generator, covered = random.Random(0), 0
    for _ in range(400):
        mean = WeightedMean()
        for _ in range(1000):
            if generator.random() < 0.4:
                mean.add(generator.random() < targeted)
            elif generator.random() < 0.05:
                mean.add(generator.random() < rest, 20)
        found = mean.rate()
        covered += found.low <= 0.4 * targeted + 0.6 * rest <= found.high
    assert covered / 400 >= 0.93


def test_amounts_are_weighted():
    amounts = Amounts()
    for value, weight in [(1e9 + 10, 1)] * 10 + [(1e9, 9)] * 10:
        amounts.add(value, weight)
    found = amounts.json()
    assert found["value"] == 1e9 + 1
    assert 1e9 < found["low"] < found["high"] < 1e9 + 2
