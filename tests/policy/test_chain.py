import contextlib

import pytest
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from cotgate import Finish, Phase, Reasoning, Refusal, Text
from cotgate.errors import SetupError
from cotgate.policy.registry import Registry
from cotgate.testing import Script
from tests.sample_plugins import plugin, stage, watch

both_ways = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])


def appending(name, phase):
    async def append(flow, request, call_next):
        async for event in call_next(request):
            if isinstance(event, Finish):
                yield Text(f" {name}")
            yield event

    return stage(append, phase, name)


@both_ways
async def test_phases_order_the_stages_and_the_config_breaks_ties(start, stream):
    phases = {
        "rewrite": Phase.REWRITE,
        "b": Phase.PRESENT,
        "guard": Phase.GUARD,
        "a": Phase.PRESENT,
    }
    gateway = await start(
        phases, plugins=[appending(*item) for item in phases.items()], record="all"
    )
    answered = await gateway.chat(stream=stream)
    assert answered.joined() == "Hello. rewrite a b guard"
    record = await gateway.record(answered)
    assert record["reply"]["choices"][0]["written"] == [" rewrite", " a", " b", " guard"]
    assert record["attempts"][0]["reply"]["choices"][0]["text"] == "Hello."


async def test_keys_policy_wraps_the_models(start):
    gateway = await start(
        plugins=[appending("key", Phase.REWRITE), appending("model", Phase.GUARD)],
        policies={"outer": ["key"], "inner": ["model"]},
        models={"m": {"policy": "inner"}},
        keys=[{"name": "k", "key": "secret", "policy": "outer"}],
    )
    assert (await gateway.chat(key="secret")).joined() == "Hello. model key"


@both_ways
async def test_options_stay_here_and_results_ride_on_the_finish(start, upstream, stream):
    async def echo(flow, request, call_next):
        flow.results["echo"] = flow.options["echo"]
        async for event in call_next(request.replace(seed=1)):
            yield event

    gateway = await start(["echo"], plugins=[stage(echo)])
    answered = await gateway.chat(stream=stream, cotgate={"echo": {"n": 1}})
    (carrier,) = [data for data in answered.chunks or [answered.json] if "cotgate" in data]
    assert carrier["cotgate"] == {"echo": {"n": 1}}
    assert carrier["choices"][0]["finish_reason"] == "stop"
    assert "cotgate" not in upstream.requests[0].body
    assert upstream.requests[0].body["seed"] == 1


@both_ways
async def test_stage_can_answer_by_itself_or_call_the_other_way(start, stream):
    async def canned(flow, request, call_next):
        if request.model == "canned":
            yield Text("Mine.")
            yield Finish("stop")
        else:
            async for event in call_next(request.replace(stream=not request.stream)):
                yield event

    gateway = await start(["canned"], plugins=[stage(canned)])
    for model, text in (("canned", "Mine."), ("m", "Hello.")):
        answered = await gateway.chat(model=model, stream=stream)
        assert ("event-stream" in answered.headers["content-type"]) is stream
        assert answered.joined() == text


async def test_record_knows_which_attempt_was_delivered(start, upstream):
    async def first_of_two(flow, request, call_next):
        kept = [event async for event in call_next(request)]
        async for _ in call_next(request.replace(model="other")):
            pass
        for event in kept:
            yield event

    upstream.answer = lambda body: body["model"]
    gateway = await start(["first_of_two"], plugins=[stage(first_of_two, needs_text=True)])
    record = await gateway.record(await gateway.chat())
    assert (record["delivered_attempt"], len(record["attempts"])) == (0, 2)
    assert record["usage"]["output_tokens"] == 3


@both_ways
async def test_refusal_is_403_even_with_on_error_allow(start, upstream, stream):
    async def refuse(flow, request, call_next):
        raise Refusal("Not that.")
        yield

    gateway = await start([{"refuse": {"on_error": "allow"}}], plugins=[stage(refuse)])
    answered = await gateway.chat(stream=stream)
    assert (answered.status, answered.json["error"]["code"]) == (403, "policy_violation")
    assert not upstream.requests


@both_ways
@pytest.mark.parametrize("breaks_at", ["start", "a", "c"])
async def test_failing_stage_fails_the_request_unless_allowed(start, upstream, stream, breaks_at):
    async def buggy(flow, request, call_next):
        assert breaks_at != "start", "private detail"
        async for event in call_next(request):
            assert breaks_at not in getattr(event, "text", ""), "private detail"
            yield event

    upstream.answer = lambda body: Script.saying(body, ["a", "b", "c", "d"])
    failed = await (await start(["buggy"], plugins=[stage(buggy)])).chat(stream=stream)
    assert (failed.chunks or [failed.json])[-1]["error"]["code"] == "stage_failed"
    assert b"private detail" not in failed.raw
    upstream.requests.clear()
    lenient = await start([{"buggy": {"on_error": "allow"}}], plugins=[stage(buggy)])
    assert (await lenient.chat(stream=stream)).joined() == "abcd"
    assert len(upstream.requests) == 1


@both_ways
async def test_stage_that_drops_the_finish_gives_no_normal_ending(start, stream):
    async def lossy(flow, request, call_next):
        async for event in call_next(request):
            if not isinstance(event, Finish):
                yield event

    answered = await (await start(["lossy"], plugins=[stage(lossy)])).chat(stream=stream)
    assert (answered.chunks or [answered.json])[-1]["error"]["code"] == "stage_failed"


async def test_edited_text_is_sent_and_marked(start, upstream):
    async def upper(flow, request, call_next):
        async for event in call_next(request):
            yield event.replace(text=event.text.upper()) if type(event) is Reasoning else event

    upstream.answer = "<think>hm</think>ok"
    gateway = await start(["upper"], plugins=[stage(upper)], record="all")
    answered = await gateway.chat(stream=True)
    assert answered.joined() == "<think>HM</think>ok"
    assert (await gateway.record(answered))["reply"]["choices"][0]["written"] == ["HM"]


async def test_observers_routes_and_lifespans_are_wired_in(start):
    seen = []

    @contextlib.asynccontextmanager
    async def lifespan():
        seen.append("started")
        yield

    observers = [lambda exchange: 1 / 0, lambda exchange: seen.append(exchange.reply.first.text)]
    routes = [Route("/seen", lambda request: PlainTextResponse(" ".join(seen)))]
    extra = plugin(observers=observers, routes=routes, lifespans=[lifespan])
    gateway = await start(plugins=[extra], admin_key="admin")
    assert (await gateway.chat()).joined() == "Hello."
    assert (await gateway.send("GET", "/cotgate/seen")).status == 401
    assert (await gateway.send("GET", "/cotgate/seen", x_api_key="admin")).raw == b"started Hello."
    assert (await gateway.send("GET", "/healthz")).json["observer_errors"] == 1


def test_misspelt_hook_and_taken_name_are_start_up_errors():
    with pytest.raises(SetupError, match="cotgate_stagez"):
        Registry([plugin(stagez=[])])
    with pytest.raises(SetupError, match='Two plugins register "faithfulness"'):
        Registry([stage(watch, name="faithfulness")])
