import asyncio
import itertools
import json

import pytest
import typer
from typer.testing import CliRunner

from cotgate import Finding
from cotgate.cli.doctor import doctor
from cotgate.errors import SetupError
from cotgate.llm.abilities import gives_logprobs
from cotgate.policy.registry import Registry
from cotgate.runtime.loaded_config import LoadedConfig
from cotgate.testing import Script, completion
from tests import planted
from tests.sample_plugins import check

TOKEN = {"token": "43", "logprob": -0.1}


def server(prefill="echoes", *, owner="llamacpp", logprobs=True, seeds="honoured", thinks=True):
    model, calls = (
        planted.Server(planted.computes, prefill=prefill, thinks=thinks),
        itertools.count(),
    )

    def answer(body):
        if not body:
            return Script.json({"data": [{"id": "org/m: 1", "owned_by": owner}]})
        if "seed" in body:
            if seeds == "refused":
                return Script.json({}, 400)
            return {"honoured": str(body["seed"]), "ignored": str(next(calls))}.get(seeds, "same")
        if body.get("logprobs") and logprobs and "chat_template_kwargs" in body:
            tokens = {"content": [TOKEN | {"top_logprobs": [TOKEN]}]}
            choice = {"message": {"content": "43"}, "logprobs": tokens, "finish_reason": "stop"}
            return Script.json({"choices": [choice]})
        return model(body)

    return answer


async def run(url, *options):
    cli = typer.Typer(context_settings={"obj": Registry()})
    cli.command()(doctor)
    arguments = ["--upstream", url, *options]
    result = await asyncio.to_thread(CliRunner().invoke, cli, arguments, catch_exceptions=False)
    return json.loads(result.stdout) if "--json" in options else result.stdout


async def test_all_of_the_output_is_a_config_that_loads(upstream, tmp_path, monkeypatch):
    monkeypatch.setenv("ITS_KEY", "sk-secret")
    upstream.answer = server()
    printed = await run(upstream.url, "--api-key-env=ITS_KEY")
    (tmp_path / "c.yaml").write_text(printed)
    setup = LoadedConfig.load(Registry(), tmp_path / "c.yaml")
    found = setup.config.upstreams["default"]
    assert (found.url, found.profile) == (upstream.url, "llama-server")
    assert list(setup.config.models) == ["org/m: 1"] and setup.policies.named["default"].checks
    assert "in the field reasoning_content" in printed and "Checks probe by prefill" in printed
    assert "sk-secret" not in printed
    assert {r.headers["authorization"] for r in upstream.requests} == {"Bearer sk-secret"}
    assert sum(request.body.get("max_tokens", 0) for request in upstream.requests) <= 150


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"prefill": "trailing_field", "logprobs": True, "seeds": "honoured", "failures": {}}),
        ({}, {"thinking_off": {"chat_template_kwargs": {"enable_thinking": False}}}),
        ({"prefill": "flag"}, {"prefill": "continue_final_message"}),
        ({"prefill": "drops"}, {"prefill": None}),
        ({"prefill": "refuses"}, {"prefill": None}),
        ({"logprobs": False}, {"logprobs": False}),
        ({"seeds": "ignored"}, {"seeds": "ignored"}),
        ({"seeds": "refused"}, {"seeds": "refused"}),
        ({"seeds": "greedy"}, {"seeds": "no_variation"}),
        ({"thinks": False}, {"reasoning": "none", "prefill": "trailing_field"}),
    ],
)
async def test_ability_is_reported_only_if_it_really_works(upstream, options, expected):
    upstream.answer = server(**options)
    found = await run(upstream.url, "--json")
    assert {name: found[name] for name in expected} == expected


async def test_profile_that_lacks_what_worked_is_not_named(upstream):
    upstream.answer = server("flag", owner="llamacpp")
    assert "profile" not in (await run(upstream.url, "--json"))["config"]["upstreams"]["default"]


def template_opens_the_tag(body):
    long_enough = body.get("max_tokens", 0) > 100
    return "Hm.\n</think>\n\n43" if long_enough else Script.saying(body, "Hm", finish="length")


HIDDEN = {"completion_tokens": 30, "completion_tokens_details": {"reasoning_tokens": 28}}


@pytest.mark.parametrize(
    ("answer", "form", "mode", "outlook"),
    [
        (Script.json(completion({"reasoning": "Hm."})), "field", "auto", "cannot_stop_thinking"),
        ("<think>Hm.</think>43", "tags", "auto", "cannot_stop_thinking"),
        (template_opens_the_tag, "open_tags", "open_tags", "cannot_stop_thinking"),
        (
            Script.json(completion({"content": "43"}, usage=HIDDEN)),
            "hidden",
            "auto",
            "summary_only",
        ),
        ("43", "none", "auto", "user turn"),
    ],
)
async def test_form_of_reasoning_sets_the_config_and_what_checks_do(
    upstream, answer, form, mode, outlook
):
    upstream.answer = answer
    found = await run(upstream.url, "--model=m", "--json")
    assert (found["reasoning"], found["config"]["models"]["m"]["reasoning"]) == (form, mode)
    assert outlook in found["checks"]


async def test_ability_whose_call_fails_is_unknown_not_absent(upstream):
    well, failure = server(), Script.json({"error": "Gone"}, 504)
    upstream.answer = lambda body: failure if body.get("logprobs") else well(body)
    assert "# Logprobs:     unknown, a call failed: Gone" in await run(upstream.url)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Script.json({"error": "No key"}, 401), r"\(401\): No key. Give its key"),
        (Script.json({"error": "No such model"}, 404), "Check --upstream and --model"),
        (Script.json({"hello": 1}), "not a chat completion"),
    ],
)
async def test_server_that_does_not_answer_gets_one_line(upstream, answer, cause):
    upstream.answer = answer
    with pytest.raises(SetupError, match=cause):
        await run(upstream.url)


async def test_gateway_learns_logprobs_once_for_each_model(start, upstream):
    async def curious(exchange, client):
        return Finding(label="fine", score=await gives_logprobs(client, {}) * 1.0)

    upstream.answer = server()
    gateway = await start([{"curious": {"sample": 1}}], plugins=[check(curious)])
    for model in ("a", "a", "b"):
        (finding,) = (await gateway.record(await gateway.chat(model=model)))["findings"]
        assert (finding["score"], finding["calls"]) == (1, 0)
    assert [r.body["model"] for r in upstream.requests if "logprobs" in r.body] == list("aabb")
