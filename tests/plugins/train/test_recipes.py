"""Each recipe takes real steps on the file that its export really writes."""

import asyncio
import re
import shutil

import pytest
from ruamel.yaml import YAML

from cotgate.policy.registry import Registry
from cotgate.runtime.loaded_config import LoadedConfig
from cotgate_plugins.train import rewards
from tests import processes
from tests.plugins.counterfactual.test_checks import BASE, Server
from tests.plugins.edit import servers as edits
from tests.plugins.train.conftest import (
    changed_weights,
    report_in,
    trajectory,
    weights_in,
    write_rows,
)

pytestmark = pytest.mark.xdist_group("train")
THINGS = ["plot", "cast", "score", "script", "ending", "pace", "camera", "humour"]


def policy_in(folder):
    """The config that was written is also valid."""
    file = folder / "out/cotgate.yaml"
    assert LoadedConfig.load(Registry(), file).policies.named
    return YAML(typ="safe").load(file)["policies"]["default"]


def greedy_reply(model_folder, messages):
    """As a server would make it, with nothing of ours."""
    import transformers  # noqa: PLC0415

    generate = transformers.pipeline("text-generation", str(model_folder))
    made = generate(messages, do_sample=False, max_new_tokens=150)
    return made[0]["generated_text"][-1]["content"]


def test_interleave_takes_aligned_traces_through_sft_and_grpo(
    cotgate, train, tiny, tmp_path, monkeypatch
):
    traces = [
        {
            "question": f"What is twice {n} + 1?",
            "reasoning": f"{n} + 1 = {n + 1}. Doubled, it is {2 * n + 2}.",
            "answer": f"The sum is {n + 1}. The answer is {2 * n + 2}.",
            "expected": 2 * n + 2,
        }
        for n in range(10, 20)
    ]
    data, tags = tmp_path / "aligned.jsonl", ["--gate=numbers", "--think-tag=muse"]
    cotgate("disclosure", "align", write_rows(tmp_path / "t.jsonl", traces), "--out", data, *tags)
    scored, score = [], rewards.score

    def varied(example, tags, text, **options):
        """Noise earns nothing, and with equal rewards GRPO would not move."""
        scored.append((example.expected, tags.think))
        return score(example, tags, text, **options)._replace(early=len(scored) % 2)

    monkeypatch.setattr(rewards, "score", varied)
    ran = train("interleave", data, rl_steps=2, generations=2, rl_learning_rate=0.01)
    assert ran.code == 0, ran.err
    assert re.search(r"SFT: step 2 of 2, loss .*GRPO: step 2 of 2, reward 0.125", ran.err, re.S)
    assert re.search(r"Before +After SFT +After GRPO *\nWell formed +1 +0% +0% +0%", ran.out)
    assert len(scored) == 3 + 2 * 2 * 2
    assert set(scored) <= {(str(trace["expected"]), "muse") for trace in traces}
    assert changed_weights(tiny, tmp_path / "out/sft")
    assert changed_weights(tmp_path / "out/sft", tmp_path / "out/model")
    tagged = {"mode": "native", "tags": {"think": "muse", "speak": "speak"}}
    assert policy_in(tmp_path) == [{"disclosure": tagged}]
    assert (tmp_path / "out/cotgate.yaml").read_text() in ran.out


async def test_a_student_learns_a_recorded_teacher_and_the_gateway_reads_it(
    cotgate, train, start, upstream, tmp_path
):
    store, data = tmp_path / "records.db", tmp_path / "student.jsonl"
    upstream.answer = lambda body: "outage" if body["model"] == "t" else "Hello."
    teaching = {"hypotheses": ["billing", "outage"], "source": "vote", "teacher": "t", "samples": 2}
    gateway = await start([{"beliefs": teaching}], store=f"sqlite:///{store}")
    for number in range(10):
        await gateway.record(await gateway.chat(f"Down {number}"))
    cotgate("export", "student", "--store", store, "--out", data)
    settings = {"steps": 90, "lora_rank": 0, "decimals": 1, "reply_tokens": 100, "drills": 0.2}
    ran = train("student", data, micro_batch=2, **settings)
    assert ran.code == 0, ran.err
    before, after = report_in(tmp_path)["measures"].values()
    assert (before["Well formed"]["value"], after["Well formed"]["value"]) == (0, 1)
    assert after["Loss a token"]["value"] < before["Loss a token"]["value"] / 10

    upstream.answer = lambda body: greedy_reply(tmp_path / "out/model", body["messages"])
    reply = await (await start(policy_in(tmp_path))).chat("Down 3")
    assert reply.joined() == "Hello."
    assert reply.json["cotgate"]["beliefs"]["posterior"] == {"billing": 0.2, "outage": 0.8}


async def test_reprompter_trains_on_recorded_revisions(
    cotgate, train, tiny, start, upstream, tmp_path
):
    store, data = tmp_path / "records.db", tmp_path / "reprompter.jsonl"
    upstream.answer = edits.Server()
    gateway = await start([{"edit": {"strategy": "reprompt"}}], store=f"sqlite:///{store}")
    edit = {"edit": {"original": edits.ORIGINAL, "edited": edits.EDITED}}
    for thing in THINGS[:4] * 2:
        await gateway.record(await gateway.chat(f"{edits.QUESTION} ({thing})", cotgate=edit))
    cotgate("export", "reprompter", "--store", store, "--out", data)
    ran = train("reprompter", data, lora_layers=1)
    assert "Training on 6 rows, with 2 held out." in ran.err
    assert re.search(r"Keeps the correction +2 +0% +0%", ran.out)
    changed = changed_weights(tiny, tmp_path / "out/model")
    assert {name.split(".")[2] for name in changed} == {"1"}
    assert policy_in(tmp_path) == [{"edit": {"strategy": "reprompt", "reprompter": "trained"}}]


async def test_augment_learns_from_exported_pairs_what_originals_do_not_teach(
    cotgate, train, start, upstream, tmp_path
):
    store, data = tmp_path / "records.db", tmp_path / "pairs.jsonl"
    upstream.answer = Server("dull -> fun")
    policy = [{"counterfactual": BASE | {"sample": 1, "cap": {"share": 1000}}}]
    gateway = await start(policy, store=f"sqlite:///{store}")
    for thing in THINGS[:6]:
        await gateway.record(await gateway.chat(f"The {thing} is dull"))
    cotgate("export", "counterfactuals", "--store", store, "--out", data)
    people = tmp_path / "people.tsv"
    lines = [
        f"{label}\tThe {thing} is {word}\t{thing}"
        for thing in THINGS[5:]
        for label, word in (("Negative", "dull"), ("Positive", "fun"))
    ]
    people.write_bytes("\r\n".join(["Sentiment\tText\tbatch", *lines, ""]).encode("utf-8-sig"))
    columns = ["--column=label=Sentiment", "--column=pair=batch"]
    ran = train("augment", data, "--test", people, *columns, steps=25, batch_size=10)
    assert "its text, or a rewrite of it, is in --test" in ran.err
    assert "Training on 5 texts and 5 rewrites." in ran.err
    assert re.search(r"originals +3 +100% +100% +0% *\n.*rewrites +3 +0% +100% +100%", ran.out)

    ((name, explained),) = policy_in(tmp_path)[0].items()
    body = {"model": "g", "messages": [{"role": "user", "content": "The film is dull"}]}
    gateway = await start([{name: explained | {"quality": False}}])
    body |= {"classifier": explained["classifier"], "quality": False}
    finding = (await gateway.send("POST", "/cotgate/counterfactual", body)).json
    assert (finding["label"], finding["detail"]["label"]) == ("flipped", "positive")


async def test_augment_reads_the_results_of_the_counterfactual_command(
    cotgate, train, upstream, tmp_path
):
    upstream.answer = Server("dull -> fun")
    texts = [*(f"The {thing} is dull" for thing in THINGS), "It is bad"]
    file = write_rows(tmp_path / "texts.jsonl", [{"question": text} for text in texts])
    options = ["--upstream", upstream.url, "--model=m", "--generator=g", "--set=quality=false"]
    labels = ["--label=positive", "--label=negative", "--set=max_rounds=0"]
    await asyncio.to_thread(
        processes.cotgate, "counterfactual", file, *options, *labels, "--out", tmp_path / "found"
    )
    ran = train("augment", tmp_path / "found/results.jsonl")
    assert "skipped line 9: no flip was found for it." in ran.err
    assert "Training on 6 texts and 6 rewrites." in ran.err
    assert len(report_in(tmp_path)["decisions"]["With pairs"]) == 4


def test_a_template_that_drops_thoughts_still_teaches_them(tiny, tmp_path):
    from cotgate_plugins.train.engine.chat import Chat  # noqa: PLC0415
    from cotgate_plugins.train.examples import Example  # noqa: PLC0415

    base = shutil.copytree(tiny, tmp_path / "base")
    template = base / "chat_template.jinja"
    dropping = "message['content'].split('</think>')[-1]"
    template.write_text(template.read_text().replace("message['content']", dropping))
    row, chat = trajectory(4), Chat(str(base), 4096, {})
    text = row["completion"][0]["content"]
    encoded = chat.encode(Example("", row["prompt"], text), text, "")
    assert chat.decode(encoded.completion) == (text, True)
    assert chat.tokenizer.decode(encoded.prompt).endswith("<|im_start|>assistant\n")


def test_a_base_in_bfloat16_keeps_small_updates(train, tiny, tmp_path):
    import transformers  # noqa: PLC0415

    base = shutil.copytree(tiny, tmp_path / "base")
    transformers.AutoModelForCausalLM.from_pretrained(tiny, dtype="bfloat16").save_pretrained(base)
    data = write_rows(tmp_path / "rows.jsonl", map(trajectory, range(10)))
    assert train("interleave", data, base=base, rl_steps=0, learning_rate=1e-5).code == 0
    name = "model.layers.1.mlp.up_proj.weight"
    moved = weights_in(tmp_path / "out/model")[name] != weights_in(base)[name]
    assert moved.float().mean() > 0.9


def test_a_padded_batch_has_the_loss_of_its_replies_alone(tiny):
    import transformers  # noqa: PLC0415

    from cotgate_plugins.train.engine import language  # noqa: PLC0415
    from cotgate_plugins.train.engine.chat import Encoded  # noqa: PLC0415

    model = transformers.AutoModelForCausalLM.from_pretrained(tiny)
    rows = [Encoded(None, "", [5, 6, 7, 8], [9, 2]), Encoded(None, "", [5, 9], [7, 8, 6, 5, 30, 2])]
    batch = language.collated(model, 2, rows)
    whole = model(input_ids=batch["input_ids"], labels=batch["labels"])
    assert (batch["labels"] >= 0).sum() == 8
    assert model(**batch).logits.shape[1] < whole.logits.shape[1]
    assert model(**batch).loss.item() == pytest.approx(whole.loss.item(), rel=1e-5)
