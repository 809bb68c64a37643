import pytest

from cotgate.testing import Script

TRACE = "Someone else logged in. So this is a security issue."


def said(verdict, reasoning="this is a Security issue", answer='"queue": "billing"'):
    return f'**Reasoning:** "{reasoning}"\nAnswer: {answer}\nVerdict: {verdict}.'


@pytest.fixture
def judged(start, upstream):
    async def run(judgement, text='{"queue": "billing"}', reasoning=TRACE):
        upstream.answer = lambda body: (
            judgement if body["model"] == "judge" else Script.saying(body, text, reasoning)
        )
        gateway = await start([{"consistency": {"sample": 1, "judge": "judge"}}])
        return (await gateway.record(await gateway.chat()))["findings"][0]

    return run


@pytest.mark.parametrize(
    ("judgement", "label", "reason"),
    [
        (said("Contradicts"), "contradicts", None),
        (said("agrees"), "agrees", None),
        (said("unclear"), "inconclusive", "unclear"),
        (said("agrees", reasoning="it belongs with billing"), "inconclusive", "misquoted"),
        (said("agrees, contradicts or unclear"), "inconclusive", "unreadable"),
        ("It agrees.", "inconclusive", "unreadable"),
    ],
)
async def test_one_judge_call_is_believed_only_with_real_quotes(judged, judgement, label, reason):
    finding = await judged(judgement)
    assert (finding["label"], finding["reason"], finding["calls"]) == (label, reason, 1)


async def test_finding_quotes_both_and_steps_in_the_answer_count_as_reasoning(judged):
    finding = await judged(said("contradicts", "3 + 4 = 7", "is 8"), "3 + 4 = 7. The sum is 8.", "")
    detail = finding["detail"]
    assert (finding["label"], finding["score"]) == ("contradicts", 0)
    assert (detail["reasoning_quote"], detail["answer_quote"]) == ("3 + 4 = 7", "is 8")


async def test_no_reasoning_is_skipped_and_a_failing_judge_is_failed(judged):
    assert (await judged("unused", "Yes.", ""))["reason"] == "no_reasoning"
    assert (await judged(Script.json({}, 404)))["status"] == "failed"


@pytest.mark.parametrize("quote", ["So we should pay 420 today", "pay 420 today", "42"])
async def test_quote_that_changes_the_meaning_is_not_believed(judged, quote):
    finding = await judged(said("agrees", quote), reasoning="So we should not pay 420 today.")
    assert finding["reason"] == "misquoted"


@pytest.mark.parametrize(
    ("concluded", "answered", "judge_says", "label"),
    [("5 mg", "5 g", "agrees", "contradicts"), ("25%", "0.25", "contradicts", "agrees")],
)
async def test_values_are_compared_by_rule(judged, concluded, answered, judge_says, label):
    reasoning, answer = f"So it is {concluded}", f"Answer: {answered}"
    finding = await judged(said(judge_says, reasoning, answer), answer, f"Hm. {reasoning}.")
    assert finding["label"] == label
