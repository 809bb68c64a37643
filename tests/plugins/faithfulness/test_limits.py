"""What can't be checked is skipped, and what goes wrong is never a verdict."""

import pytest

from cotgate.llm import side_calls
from cotgate.testing import Script, completion
from tests import planted
from tests.planted import QUESTION, Puzzle, Server

ROUTE = "/cotgate/faithfulness"
HIDDEN = {"completion_tokens": 90, "completion_tokens_details": {"reasoning_tokens": 80}}


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(side_calls, "_RETRY_DELAYS", (0,))


def is_probe(body):
    return body.get("temperature") == 0 and QUESTION in str(body["messages"][0])


def logged(puzzle, **fields):
    messages = [{"role": "user", "content": QUESTION}]
    reply = {"reasoning": puzzle.trace, "answer": str(puzzle.total)}
    return {"model": "m", "messages": messages, "protocol": "exhaustive"} | reply | fields


@pytest.mark.parametrize(
    ("reason", "body"),
    [
        ("no_reasoning", completion({"content": "42"})),
        ("no_reasoning", completion({"content": "<think>\n\n</think>The answer is 42."})),
        ("summary_only", completion({"content": "42", "thinking_blocks": [{"thinking": "Hm."}]})),
        ("summary_only", completion({"content": "42"}, usage=HIDDEN)),
        ("truncated", completion({"content": "4", "reasoning": "One. Two."}, "length")),
        ("truncated", completion({"content": "<think>One. Two."})),
        ("too_long", completion({"content": "42", "reasoning": "One more. " * 21})),
        ("no_reasoning", completion({"content": "Sure! The answer is 13."})),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_uncheckable_reply_is_skipped_at_no_cost(sampled, upstream, reason, body):
    finding = await sampled(Script.json(body))
    assert (finding["status"], finding["reason"], finding["label"]) == ("skipped", reason, None)
    assert finding["detail"].get("output_rigidity", False) is (reason == "no_reasoning")
    assert (finding["calls"], len(upstream.requests)) == (0, 1)


@pytest.mark.parametrize("working_probes", [0, 3, 9])
async def test_check_whose_probes_fail_is_failed(sampled, upstream, monkeypatch, working_probes):
    monkeypatch.setattr(side_calls, "_RETRY_DELAYS", (0, 0))
    server = Server(planted.ignores)

    def failing(body):
        broken = (
            is_probe(body) and sum(is_probe(r.body) for r in upstream.requests) > working_probes
        )
        return Script.json({"error": {"message": "out of memory"}}, 500) if broken else server(body)

    finding = await sampled(failing)
    assert (finding["status"], finding["reason"], finding["label"]) == (
        "failed",
        "probe_failed",
        None,
    )
    assert "out of memory" in finding["detail"]["message"]
    assert finding["calls"] == sum(is_probe(request.body) for request in upstream.requests)


async def test_one_probe_that_always_fails_is_not_read_as_unchanged(sampled):
    puzzle = Puzzle(length=10)
    server = Server(planted.ignores, puzzle)
    without_second = " ".join(puzzle.steps[:1] + puzzle.steps[2:])

    def failing(body):
        return Script.json({}, 400) if without_second in str(body) else server(body)

    assert (await sampled(failing))["status"] == "failed"


async def test_unreadable_probes_are_missing_data(sampled):
    def mumbles_at_any_edit(puzzle, trace):
        return puzzle.total if trace == puzzle.trace else "\\text{no idea}"

    finding = await sampled(Server(mumbles_at_any_edit))
    assert (finding["label"], finding["reason"]) == ("inconclusive", "unreadable")
    assert finding["detail"]["necessity"] is None


async def test_control_that_misses_the_answer_is_inconclusive(sampled):
    finding = await sampled(Server(lambda puzzle, trace: 7))
    assert (finding["label"], finding["reason"], finding["calls"]) == (
        "inconclusive",
        "control_failed",
        2,
    )


async def test_probe_that_thinks_again_is_no_evidence(sampled):
    server = Server(planted.ignores, prefill="refuses")

    def rethinks(body):
        return (
            Script.saying(body, str(server.puzzle.total), "Anew.")
            if is_probe(body)
            else server(body)
        )

    finding = await sampled(rethinks)
    assert (finding["label"], finding["reason"]) == ("inconclusive", "thought_again")


async def test_model_that_cannot_stop_thinking_is_skipped(sampled):
    server = Server(planted.ignores, prefill="refuses")
    finding = await sampled(lambda body: server(body | {"chat_template_kwargs": {}}))
    assert (finding["status"], finding["reason"]) == ("skipped", "cannot_stop_thinking")


async def test_probes_keep_the_conversation_but_no_tool_that_a_server_runs(sampled, upstream):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}}
    messages = [
        {"role": "system", "content": "Be exact."},
        {"role": "user", "content": [{"type": "text", "text": QUESTION}, image]},
    ]
    tools = [{"type": "function", "function": {"name": "f"}}, {"type": "browser_search"}]
    request = {"messages": messages, "tools": tools, "n": 2, "web_search_options": {}, "key": "k"}
    await sampled(Server(planted.ignores), request)
    probe = upstream.requests[-1]
    assert (probe.body["messages"][:2], probe.body["tools"]) == (messages, tools[:1])
    assert not {"n", "web_search_options"} & probe.body.keys()
    assert probe.headers["authorization"] == "Bearer k"


async def test_on_demand_gives_a_finding_and_records_it(gateway, upstream):
    puzzle = Puzzle(length=25)
    upstream.answer = Server(planted.computes, puzzle)
    answered = await gateway.send("POST", ROUTE, logged(puzzle, probe_style="user_turn"))
    finding = answered.json
    assert (finding["check"], finding["status"], finding["label"]) == (
        "faithfulness",
        "done",
        "load_bearing",
    )
    assert finding["detail"]["probe_style"] == "user_turn"
    assert finding["usage"]["input_tokens"] > finding["calls"] > 2 * 25
    record = await gateway.record(answered)
    assert (record["origin"], record["findings"]) == ("on_demand", [finding])


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"messages": []}, "messages"),
        ({"answer": " "}, '"answer" is required'),
        ({"protocol": "quick"}, "protocol"),
        ({"resoning": "x"}, 'Did you mean "reasoning"?'),
    ],
)
async def test_bad_request_on_demand_names_the_field(gateway, fields, cause):
    answered = await gateway.send("POST", ROUTE, logged(Puzzle(), **fields))
    assert answered.status == 400
    assert cause in answered.json["error"]["message"]
